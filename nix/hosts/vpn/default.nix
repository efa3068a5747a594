# No site: only the ledgers of the agents that edit the fleet's own repositories.
{
  services.forkpress = {
    enable = true;
    projects = {
      infra = {
        kind = "repository";
        path = "/home/deploy/infra";
        user = "deploy";
        reap.interval = "5min";
      };
      tools = {
        kind = "foremerge";
        path = "/home/deploy/tools";
        user = "deploy";
        reap.threshold = "4h";
        reap.dryRun = true;
      };
    };
  };
}
