from collections import Counter

import pytest

from rhythms.deployment.crontab.lines import parse
from rhythms.deployment.crontab.names import name_of


def names(*lines):
    taken = Counter()
    return [name_of(job, taken) for job in parse("\n".join(lines), "tab", system=False).jobs]


@pytest.mark.parametrize(
    ("command", "stem"),
    [
        ("/usr/local/bin/backup.sh /home >> /var/log/backup.log 2>&1", "backup-home"),
        ("cd /srv/app && .venv/bin/python3 manage.py clearsessions", "manage-clearsessions"),
        ("cd /srv && php artisan schedule:run", "artisan-schedule-run"),
        ("cd / && run-parts --report /etc/cron.hourly", "run-parts-cron-hourly"),
        ("flock -n /tmp/a.lock timeout 30m nice -n 19 rsync -a a b", "rsync"),
        ("test -x /usr/bin/certbot && certbot renew # twice a day", "certbot-renew"),
        ("sh -c 'echo größe'", "echo-größe"),
        ("[ -d /tmp ]", "job"),
        ("TOKEN=abcdefgh mysqldump -p hunter shop", "mysqldump"),
        ("curl https://ping.example/abcdef", "curl"),
        ("notify xoxb-12ab-SECRET", "notify"),
    ],
)
def test_a_name_says_what_runs_and_gives_away_no_secret(command, stem):
    [name] = names(f"@daily {command}")
    assert name.rpartition("-")[0] == stem


def test_a_name_is_the_same_in_every_release():
    assert names("0 5 * * * cat%alpha%beta") == ["cat-b11f9a"]


def test_adding_or_moving_lines_renames_no_job():
    night, noon = names("0 0 * * * backup", "0 12 * * * backup")
    later = names("A=1", "0 6 * * * backup", "0  12 * * *\tbackup", "# why", "0 0 * * * backup")
    assert later[1:] == [noon, night]
    assert len(set(later)) == 3
