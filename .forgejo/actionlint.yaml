self-hosted-runner:
  labels: [forkpress]
