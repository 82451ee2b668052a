"""The body of an orchestrator's task: run the command, and act on its exit code and summary.json.

python examples/orchestrator_task.py RULES DATA DIR
"""

import json
import subprocess
import sys
from pathlib import Path


class DoNotRetry(Exception):
    """A retry would end the same way. Raise your orchestrator's own exception for that in its place."""


def check_batch(rules: str, data: str, out: str) -> dict[str, object]:
    """Returns what the next task needs."""
    command = [sys.executable, "-m", "outlier_checks", "check", f"--out={out}", "--", rules, data]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode == 2:
        raise DoNotRetry(done.stderr.strip())
    # After any code but 0 and 1, the folder may be that of an earlier run.
    if done.returncode not in (0, 1):
        raise RuntimeError(f"outlier-checks ended with code {done.returncode}:\n{done.stderr}")
    summary = json.loads(Path(out, "summary.json").read_text(encoding="utf-8"))
    if done.returncode == 1:
        raise DoNotRetry(f"The data failed: {'; '.join(summary['failures'])}. See {Path(out, 'report.html')}")
    return {"clean_file": str(Path(out, f"clean.{summary['extension']}")), **summary["rows"]}


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print(json.dumps(check_batch(*sys.argv[1:])))
