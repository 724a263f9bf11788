name: backup
timezone: Europe/Berlin
