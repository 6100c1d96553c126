# history.csv and metrics.json in the run folder; nothing leaves the machine
kind: local
