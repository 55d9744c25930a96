"""Generate app/client/schemas.py from openapi.json: `python openapi/generate_client_types.py`.

Further arguments go to datamodel-codegen. With `--check`, it exits 1 if the file is out of date.
"""

import os
import subprocess
import sys
from pathlib import Path

# The schemas that these refer to are generated too.
SCHEMA_NAMES = "Batch Evaluation Fit Imported JobDocument Model Outcome Probabilities Summary Values"
HEADER = '"""Generated from openapi.json by `python openapi/generate_client_types.py`. Do not edit."""'
OPTIONS = f"""
    --input openapi/openapi.json --input-file-type openapi --openapi-include-schemas {SCHEMA_NAMES}
    --output app/client/schemas.py --output-model-type typing.TypedDict --no-use-closed-typed-dict
    --target-python-version 3.14 --disable-future-imports --formatters ruff-check ruff-format
"""

if __name__ == "__main__":
    command = [sys.executable, "-m", "datamodel_code_generator", *OPTIONS.split()]
    command += ["--custom-file-header", HEADER, *sys.argv[1:]]
    search_path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])  # to find ruff
    sys.exit(subprocess.call(command, cwd=Path(__file__).parents[1], env=os.environ | {"PATH": search_path}))
