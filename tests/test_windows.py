"""Nothing that Windows lacks is needed to import the package, or to use the store."""

import subprocess
import sys

# Libraries choose by platform, so they are loaded first, and only our modules are loaded again.
PROGRAM = """
import importlib, os, pkgutil, signal, sys, rhythms

found = (each.name for each in pkgutil.walk_packages(rhythms.__path__, "rhythms."))
names = [name for name in found if ".django" not in name and not name.endswith("__main__")]
for name in names:
    importlib.import_module(name)
for name in [name for name in sys.modules if name.partition(".")[0] == "rhythms"]:
    del sys.modules[name]

sys.modules.update(dict.fromkeys("fcntl grp pty pwd resource syslog termios tty".split()))
for name in "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1".split():
    delattr(signal, name)
for name in "fork register_at_fork getuid geteuid getegid killpg setsid uname O_NONBLOCK".split():
    delattr(os, name)

for name in names:
    importlib.import_module(name)
from rhythms import Cron, Engine, Rhythm
engine = Engine("state.db")
engine.rhythms.put(Rhythm("brief", Cron("0 6 * * *")))
print(engine.rhythms.get("brief").state)
"""


def test_every_module_imports_and_the_store_works_without_posix(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "active\n", done.stderr
