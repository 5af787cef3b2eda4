groups:
  - name: rowveil
    rules:
      - alert: RowveilResourceNotReady
        expr: sum by (kind, reason) (rowveil_operator_resources{ready!="True", reason!="ScaledToZero"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} resources are not ready: {{ $labels.reason }}"
          description: Find them with `kubectl get rowveil --all-namespaces`.
      - alert: RowveilOperatorHasNoLeader
        expr: absent(rowveil_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, so policy changes do not reach the gateways
      - alert: RowveilConnectionDown
        expr: min by (namespace, connection) (rowveil_connection_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}: {{ $labels.connection }} is down, or its policy does not fit its schema"
      - alert: RowveilCallsFailing
        expr: |
          sum by (namespace) (rate(rowveil_calls_total{class=~"internal|temporarily_unavailable"}[5m]))
            / sum by (namespace) (rate(rowveil_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}: {{ $value | humanizePercentage }} of calls fail through no fault of the caller"
      - alert: RowveilReplicasDisagree
        expr: count by (namespace) (count by (namespace, digest) (rowveil_contract_loaded)) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}: a gateway pod still enforces an older Contract"
      - alert: RowveilPoolExhausted
        expr: |
          sum by (namespace, connection) (rowveil_pool_connections{state="busy"})
            / sum by (namespace, connection) (rowveil_pool_connections{state="limit"}) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}: {{ $labels.connection }} uses nearly all of its maxConnections"
      - alert: RowveilProbing
        # A counter's first sample has no increase, so a new series counts too.
        expr: |
          increase(rowveil_anomalies_total[10m]) > 0
            or (rowveil_anomalies_total unless rowveil_anomalies_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}: a caller may be probing ({{ $labels.kind }}); see the audit log"
