"""What the real services have in common."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager

_LOCAL = ("MODEL_COST_MAP", "BLOG_POSTS", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES")
LITELLM_OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL}


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def loopback_only(name):
    """Yields the prefix that runs a command in a network namespace with no way out. All in it is killed afterwards."""
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield ["ip", "netns", "exec", name]
    finally:
        for pid in subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True).stdout.split():
            subprocess.run(["kill", "-9", pid], capture_output=True)
        subprocess.run(["ip", "netns", "delete", name], check=True)


def wait_for_port(inside, port):
    probe = [*inside, sys.executable, "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}))"]
    deadline = time.monotonic() + 180
    while subprocess.run(probe, capture_output=True).returncode:
        assert time.monotonic() < deadline, f"nothing listens on port {port}"
        time.sleep(0.3)
