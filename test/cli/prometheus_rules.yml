# Cases for `promtool test rules`. Series have a sample a minute.
rule_files: [../../packaging/prometheus/nccl-ucx.rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy job, with passing trouble, raises nothing
    interval: 1m
    input_series:
      - {series: 'nccl_ucx_processes{instance="a"}', values: 8x20}
      - {series: 'nccl_ucx_collected_timestamp_seconds{instance="a"}', values: 0+60x20}
      - {series: 'nccl_ucx_oldest_request_age_seconds{host="a"}', values: 0 60 120 180 240 0x15}
      - {series: 'nccl_ucx_finding{instance="a",kind="noCarrier"}', values: _x5 1 stale}
      - {series: 'nccl_ucx_finding{instance="a",kind="deadLink"}', values: _x5 1 stale}
      - {series: 'nccl_ucx_finding{instance="a",kind="failover"}', values: _x5 1 stale}
      - {series: 'nccl_ucx_finding{instance="a",kind="stoppedRank"}', values: _x5 1 1 stale}
      - {series: 'nccl_ucx_finding{instance="a",kind="slowLink"}', values: _x8 1 1 1 1 stale}
      - {series: 'nccl_ucx_finding{instance="a",kind="unseenPeer"}', values: 1x20}
      - {series: 'nccl_ucx_finding{instance="a",kind="lossyLink"}', values: _x8 1 1 1 1 stale}
      - {series: 'nccl_ucx_finding{instance="a",kind="starvedRank"}', values: _x8 1 1 1 1 stale}
      # A listener that was abandoned, in a process that goes on sending.
      - {series: 'nccl_ucx_connect_wait_seconds{job_id="9",host="a",process="1"}', values: 0+60x20}
      - {series: 'nccl_ucx_connect_wait_seconds{job_id="9",host="b",process="2"}', values: 0x20}
      - {series: 'nccl_ucx_sent_bytes_total{process="1"}', values: 0+10x20}
      - {series: 'nccl_ucx_received_bytes_total{process="1"}', values: 0x20}
      # One outage, which moves many links.
      - {series: 'nccl_ucx_failovers_total{host="a",port="ib0",pid="1"}', values: 0x4 7x15}
      - {series: 'nccl_ucx_failovers_total{host="a",port="ib0",pid="2"}', values: 0x4 7x15}
      - {series: 'nccl_ucx_failovers_total{host="a",port="ib0",pid="3"}', values: 0x4 7x15}
      # Host c moves little, and so is seldom busy or waiting. Host d is slow and busy, but alone in its job.
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="7",host="a"}', values: 0+60000x20}
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="7",host="b"}', values: 0+50000x20}
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="7",host="c"}', values: 0+10x20}
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="8",host="d"}', values: 0+10x20}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="7",host="a"}', values: 0+50x20}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="7",host="b"}', values: 0+50x20}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="7",host="c"}', values: 0+1x20}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="8",host="d"}', values: 0+50x20}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="7",host="a"}', values: 0+55x20}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="7",host="b"}', values: 0+55x20}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="7",host="c"}', values: 0+1x20}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="7",host="a"}', values: 0+40x20}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="7",host="b"}', values: 0+40x20}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="7",host="c"}', values: 0+0x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: faults name their culprits
    interval: 1m
    input_series:
      - {series: 'nccl_ucx_finding{kind="lostPeer",host="b",pid="42"}', values: _x3 1}
      - {series: 'nccl_ucx_finding{kind="noCarrier",host="a",port="ib0"}', values: 1x3}
      - {series: 'nccl_ucx_finding{kind="deadPort",host="b",port="ib1"}', values: 1x3}
      - {series: 'nccl_ucx_finding{kind="deadLink",host="a",peer_host="b"}', values: 1x3}
      - {series: 'nccl_ucx_finding{kind="failover",host="a",port="ib0",peer_host="b"}', values: 1x3}
      - {series: 'nccl_ucx_finding{kind="stoppedRank",host="b",pid="43"}', values: 1x3}
      - {series: 'nccl_ucx_failovers_total{host="a",port="ib0",pid="1"}', values: 0+4x3}
      - {series: 'nccl_ucx_oldest_request_age_seconds{job_id="7",host="a",pid="1"}', values: 130+60x3}
      - {series: 'nccl_ucx_collected_timestamp_seconds{instance="a"}', values: 0x6}
    alert_rule_test:
      - alertname: NcclUcxPeerLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, kind: lostPeer, host: b, pid: 42}
            exp_annotations: {summary: A job lost its connections with process 42 on b}
      - alertname: NcclUcxPortDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, kind: noCarrier, host: a, port: ib0}
            exp_annotations: {summary: Port ib0 of a passes no traffic}
          - exp_labels: {severity: critical, kind: deadPort, host: b, port: ib1}
            exp_annotations: {summary: Port ib1 of b passes no traffic}
      - alertname: NcclUcxLinkDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, kind: deadLink, host: a, peer_host: b}
            exp_annotations: {summary: Nothing is acknowledged between a and b}
      - alertname: NcclUcxFailedOver
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, kind: failover, host: a, port: ib0, peer_host: b}
            exp_annotations: {summary: Traffic from a to b has left port ib0}
      - alertname: NcclUcxPortFlapping
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, host: a, port: ib0}
            exp_annotations: {summary: Port ib0 of a has failed 3 times in an hour}
      - alertname: NcclUcxRankStopped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, kind: stoppedRank, host: b, pid: 43}
            exp_annotations: {summary: Process 43 on b is not running}
      - alertname: NcclUcxJobStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job_id: 7, host: a}
            exp_annotations:
              summary: A request or a new connection on a has been pending for 5 minutes; run nccl-ucx top on all the job's hosts
      - alertname: NcclUcxMetricsStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: nccl-ucx top --prometheus has not run on a for 5 minutes}

  - name: slow links and late ranks, within a host and across hosts
    interval: 1m
    input_series:
      - {series: 'nccl_ucx_processes{instance="a"}', values: 8x10}
      - series: 'nccl_ucx_finding{instance="a",kind="slowLink",host="a",port="ib0",peer_host="b"}'
        values: 1 1 stale 1 1 stale 1 1 stale 1 1
      - {series: 'nccl_ucx_finding{instance="a",kind="slowPort",host="a",port="ib1"}', values: 1x10}
      # In a ring every host moves as many bytes; the slow one takes longer over them.
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="7",host="a",port="ib0"}', values: 0+60000x10}
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="7",host="b",port="ib0"}', values: 0+60000x10}
      - {series: 'nccl_ucx_sent_wire_bytes_total{job_id="7",host="c",port="ib0"}', values: 0+60000x10}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="7",host="a",port="ib0"}', values: 0+5x10}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="7",host="b",port="ib0"}', values: 0+6x10}
      - {series: 'nccl_ucx_sending_seconds_total{job_id="7",host="c",port="ib0"}', values: 0+55x10}
      # In another job, the others wait for host c.
      - {series: 'nccl_ucx_received_bytes_total{job_id="8",host="a",pid="42"}', values: 0+900x10}
      - {series: 'nccl_ucx_received_bytes_total{job_id="8",host="b",pid="42"}', values: 0+900x10}
      - {series: 'nccl_ucx_received_bytes_total{job_id="8",host="c",pid="42"}', values: 0+900x10}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="8",host="a",pid="42"}', values: 0+55x10}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="8",host="b",pid="42"}', values: 0+55x10}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="8",host="c",pid="42"}', values: 0+17x10}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="8",host="a",pid="42"}', values: 0+50x10}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="8",host="b",pid="42"}', values: 0+50x10}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="8",host="c",pid="42"}', values: 0+1x10}
      # Each host has a second rank, which only sends.
      - {series: 'nccl_ucx_received_bytes_total{job_id="8",host="a",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_received_bytes_total{job_id="8",host="b",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_received_bytes_total{job_id="8",host="c",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="8",host="a",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="8",host="b",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_pending_seconds_total{job_id="8",host="c",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="8",host="a",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="8",host="b",pid="43"}', values: 0x10}
      - {series: 'nccl_ucx_peer_wait_seconds_total{job_id="8",host="c",pid="43"}', values: 0x10}
    alert_rule_test:
      - alertname: NcclUcxSlowLink
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: slowLink, host: a, port: ib0, peer_host: b}
            exp_annotations: {summary: "Port ib0 of a, towards b, is slow"}
          - exp_labels: {severity: warning, instance: a, kind: slowPort, host: a, port: ib1}
            exp_annotations: {summary: Port ib1 of a is slow}
      - alertname: NcclUcxLateRank
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: 8, host: c, pid: 42}
            exp_annotations: {summary: "Job 8 keeps waiting for process 42 on c, or for another rank there"}
      - alertname: NcclUcxPortSlowerThanJob
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: 7, host: c, port: ib0}
            exp_annotations: {summary: Port ib0 of c sends at under a quarter of the usual speed in job 7}
