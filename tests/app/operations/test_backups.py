"""The `backup`, `restore` and `move` commands."""

from tests.releases import RELEASES, extract_database, fetch_responses, list_differences, read_json_fixture
from tests.servers import Server


def test_data_survives_a_move_to_postgres_a_live_backup_and_a_restore(start_server, postgres, tmp_path):
    expected = read_json_fixture(RELEASES[-1], "responses")
    data_directory = extract_database(RELEASES[-1], tmp_path / "data")
    settings = {"data_dir": data_directory, "database_url": postgres.create_database()}
    moved = Server(tmp_path, **settings).run_command("move")
    assert moved.stderr.startswith(f"Moved {len(expected['jobs'])} jobs")
    replica = start_server(**settings)
    assert "not empty" in replica.run_command("move").stderr

    backup_path, restored = tmp_path / "backup.db", Server(tmp_path / "restored")
    assert (
        replica.run_command("backup", backup_path).returncode == 0 and backup_path.stat().st_mode & 0o077 == 0
    )
    assert restored.run_command("restore", backup_path).returncode == 0
    assert list_differences(fetch_responses(start_server(data_dir=restored.data_dir).client), expected) == []
    assert "exists already" in replica.run_command("backup", backup_path).stderr


def test_restore_rejects_a_file_that_is_not_a_backup(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a database\n" * 100)
    process = Server(tmp_path).run_command("restore", path)
    assert process.returncode == 1 and "Nothing was copied" in process.stderr
