name: jobs
timezone: Europe/Berlin
