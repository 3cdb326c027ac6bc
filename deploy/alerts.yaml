# Prometheus rules for the controller and the agents. They keep any label that tells your clusters apart.
groups:
  - name: monok8s
    rules:
      - alert: Monok8sRolloutHalted
        # An upgrade that was refused before its start is Failed too, and has no nodes.
        expr: |
          max without (instance, pod, phase) (monok8s_upgrade_phase{phase="Failed"})
          and ignoring (version) max without (instance, pod, state) (monok8s_upgrade_nodes{state="failed"} > 0)
        labels: {severity: critical}
        annotations:
          summary: "Rollout {{ $labels.upgrade }} is halted: see kubectl monok8s upgrade status"

      - alert: Monok8sUpgradeRefused
        expr: max without (instance, pod) (monok8s_upgrade_refused)
        labels: {severity: warning}
        annotations:
          summary: "Upgrade {{ $labels.upgrade }} was refused: see kubectl monok8s upgrade status"

      - alert: Monok8sPolicyStalled
        # One stall may go through several reasons, and each would restart a "for".
        expr: |
          max without (instance, pod, condition) (monok8s_policy_condition{condition="Stalled"})
          and ignoring (reason) max without (instance, pod, condition, reason) (monok8s_policy_condition{condition="Stalled"} offset 5m)
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} is stalled ({{ $labels.reason }}): see kubectl monok8s status"

      - alert: Monok8sWebhookFailing
        expr: max without (instance, pod) (monok8s_notifications_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The webhook does not accept notifications: see kubectl monok8s status"

      - alert: Monok8sNodeFellBack
        expr: max without (instance, pod, phase) (monok8s_upgrade_node_trouble{phase="RolledBack"})
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} fell back to its old image in rollout {{ $labels.upgrade }}"

      - alert: Monok8sStagingStandsStill
        expr: sum without (instance, pod, source) (changes(monok8s_staging_bytes[5m]) and monok8s_staging_bytes) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Staging on node {{ $labels.node }} stands still: see kubectl monok8s upgrade status"

      - alert: Monok8sNoLeader
        # If one of many clusters stops reporting, this alert fires for that cluster for one day.
        expr: |
          max without (instance, pod) (max_over_time(monok8s_leader[1d])) unless max without (instance, pod) (monok8s_leader) == 1
          or absent(max_over_time(monok8s_leader[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No monok8s controller leads, so no rollout moves: see kubectl monok8s status"

      - alert: Monok8sNodeNotUpgradable
        expr: max without (instance, pod) (monok8s_node_upgradable) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} cannot be upgraded ({{ $labels.reason }}): see kubectl monok8s nodes"
