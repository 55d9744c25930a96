"""The `kernelsos` command. Each command imports its dependencies lazily, so that `--help` is fast."""

import click

from kernelsos.app.cli import admin, evaluations, execution, jobs, local, models
from kernelsos.app.cli.common import SectionedGroup

main = SectionedGroup(
    "kernelsos",
    {
        "On this machine": [execution.demo, execution.run, local.verify, local.serve],
        "Jobs on a service": jobs.COMMANDS,
        "Evaluations": [execution.worker, *evaluations.COMMANDS],
        "Models on a service": [models.train, models.predict],
        "Service administration": admin.COMMANDS,
    },
    help="Tune slow simulations, and learn how far the answer may be from the best possible.",
    epilog="Exit status: 0 done; 1 failed, rejected or invalid; 2 bad usage; 3 no service; 130 interrupted.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
click.version_option(package_name="kernelsos")(main)
