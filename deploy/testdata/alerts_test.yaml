# For promtool test rules.
rule_files: [../alerts.yaml]
tests:
  - name: a rollout halts once, whatever the replicas, and not one that was refused or aborted
    interval: 1m
    input_series:
      - {series: 'monok8s_upgrade_phase{pod="a",upgrade="u",version="v1",phase="Failed"}', values: _ _ 1 1 stale}
      - {series: 'monok8s_upgrade_phase{pod="b",upgrade="u",version="v1",phase="Failed"}', values: _ _ 1 1 stale}
      - {series: 'monok8s_upgrade_nodes{pod="a",upgrade="u",state="failed"}', values: 0 0 1 1 1}
      - {series: 'monok8s_upgrade_phase{pod="a",upgrade="refused",phase="Failed"}', values: 1x4}
      - {series: 'monok8s_upgrade_nodes{pod="a",upgrade="refused",state="failed"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: Monok8sRolloutHalted}
      - eval_time: 2m
        alertname: Monok8sRolloutHalted
        exp_alerts:
          - exp_labels: {severity: critical, upgrade: u, version: v1}
            exp_annotations: {summary: "Rollout u is halted: see kubectl monok8s upgrade status"}
      - {eval_time: 4m, alertname: Monok8sRolloutHalted}

  - name: a refusal fires at once, and a stall that lasts
    interval: 1m
    input_series:
      - {series: 'monok8s_upgrade_refused{pod="a",upgrade="u"}', values: 1x6}
      - {series: 'monok8s_policy_condition{pod="a",policy="default",condition="Stalled",reason="BadCatalog"}', values: 1x6}
      - {series: 'monok8s_policy_condition{pod="a",policy="reboots",condition="Ready",reason="UpToDate"}', values: 1x6}
    alert_rule_test:
      - eval_time: 0m
        alertname: Monok8sUpgradeRefused
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: u}
            exp_annotations: {summary: "Upgrade u was refused: see kubectl monok8s upgrade status"}
      - {eval_time: 4m, alertname: Monok8sPolicyStalled}
      - eval_time: 6m
        alertname: Monok8sPolicyStalled
        exp_alerts:
          - exp_labels: {severity: warning, policy: default, reason: BadCatalog}
            exp_annotations: {summary: "Policy default is stalled (BadCatalog): see kubectl monok8s status"}

  - name: a stall fires though its reason keeps changing, and so does a webhook that keeps failing
    interval: 1m
    input_series:
      - {series: 'monok8s_policy_condition{pod="a",policy="default",condition="Stalled",reason="Retrying"}', values: 1x2 stale}
      - {series: 'monok8s_policy_condition{pod="a",policy="default",condition="Stalled",reason="NodeNotReady"}', values: _x3 1x4}
      - {series: 'monok8s_notifications_failing{pod="a"}', values: 1x20}
      - {series: 'monok8s_notifications_failing{pod="standby"}', values: 0x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: Monok8sPolicyStalled
        exp_alerts:
          - exp_labels: {severity: warning, policy: default, reason: NodeNotReady}
            exp_annotations: {summary: "Policy default is stalled (NodeNotReady): see kubectl monok8s status"}
      - {eval_time: 14m, alertname: Monok8sWebhookFailing}
      - eval_time: 16m
        alertname: Monok8sWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The webhook does not accept notifications: see kubectl monok8s status"}

  - name: only a node that fell back is said to have
    interval: 1m
    input_series:
      - {series: 'monok8s_upgrade_node_trouble{pod="a",upgrade="u",node="n1",phase="RolledBack"}', values: "1"}
      - {series: 'monok8s_upgrade_node_trouble{pod="a",upgrade="u",node="n2",phase="Failed"}', values: "1"}
    alert_rule_test:
      - eval_time: 0m
        alertname: Monok8sNodeFellBack
        exp_alerts:
          - exp_labels: {severity: warning, upgrade: u, node: n1}
            exp_annotations: {summary: Node n1 fell back to its old image in rollout u}

  - name: staging stands still only if no source moves, and while it goes on
    interval: 1m
    input_series:
      - {series: 'monok8s_staging_bytes{node="still",source="server"}', values: 1 2 3x30}
      - {series: 'monok8s_staging_bytes{node="slow",source="server"}', values: 0x30}
      - {series: 'monok8s_staging_bytes{node="slow",source="peers"}', values: 1+1x30}
      - {series: 'monok8s_staging_bytes{node="done",source="server"}', values: 1+1x5 6x10 stale}
    alert_rule_test:
      - {eval_time: 12m, alertname: Monok8sStagingStandsStill}
      - eval_time: 20m
        alertname: Monok8sStagingStandsStill
        exp_alerts:
          - exp_labels: {severity: warning, node: still}
            exp_annotations: {summary: "Staging on node still stands still: see kubectl monok8s upgrade status"}

  - name: there is no leader while all stand by, or none answers
    interval: 1m
    input_series:
      - {series: 'monok8s_leader{pod="a"}', values: 0x20 stale}
      - {series: 'monok8s_leader{pod="b"}', values: 1x9 0x10 stale}
    alert_rule_test:
      - {eval_time: 14m, alertname: Monok8sNoLeader}
      - &no-leader
        eval_time: 16m
        alertname: Monok8sNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No monok8s controller leads, so no rollout moves: see kubectl monok8s status"}
      - {<<: *no-leader, eval_time: 30m, alertname: Monok8sNoLeader}

  - name: a cluster that has gone silent is not hidden by another
    interval: 1m
    input_series:
      - {series: 'monok8s_leader{cluster="up",pod="a"}', values: 1x20}
      - {series: 'monok8s_leader{cluster="down",pod="b"}', values: 1x5 stale}
    alert_rule_test:
      - eval_time: 12m
        alertname: Monok8sNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, cluster: down}
            exp_annotations: {summary: "No monok8s controller leads, so no rollout moves: see kubectl monok8s status"}

  - name: a trial boot is no reason to say that a node cannot be upgraded
    interval: 1m
    input_series:
      - {series: 'monok8s_node_upgradable{node="n1",reason="NoHook"}', values: 0x40}
      - {series: 'monok8s_node_upgradable{node="n2",reason="Unconfirmed"}', values: 0x10 stale}
      - {series: 'monok8s_node_upgradable{node="n3",reason="SlotIdle"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: Monok8sNodeNotUpgradable}
      - eval_time: 31m
        alertname: Monok8sNodeNotUpgradable
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, reason: NoHook}
            exp_annotations: {summary: "Node n1 cannot be upgraded (NoHook): see kubectl monok8s nodes"}
