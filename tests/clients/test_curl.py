import json
import re
import subprocess


def test_the_command_in_the_ready_line_works(server):
    command = re.search(r"^ +(curl .*)$", server.log(), re.MULTILINE)[1]
    assert command.startswith(f"curl {server.url}/")
    run = subprocess.run(["sh", "-c", command], capture_output=True, check=True, timeout=120)
    assert json.loads(run.stdout)["generated_text"].strip()
