# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: an OSD is down, and neither out nor in maintenance
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_osd_up{cluster="c", osd="0"}', values: '1x3 0x10 1x5'}
      - {series: 'shoal_cluster_osd_in{cluster="c", osd="0"}', values: '1x20'}
      - {series: 'shoal_cluster_osd_maintenance{cluster="c", osd="0"}', values: '0x20'}
      - {series: 'shoal_cluster_osd_up{cluster="c", osd="1"}', values: '0x20'}
      - {series: 'shoal_cluster_osd_in{cluster="c", osd="1"}', values: '0x20'}
      - {series: 'shoal_cluster_osd_maintenance{cluster="c", osd="1"}', values: '0x20'}
      - {series: 'shoal_cluster_osd_up{cluster="c", osd="2"}', values: '0x20'}
      - {series: 'shoal_cluster_osd_in{cluster="c", osd="2"}', values: '1x20'}
      - {series: 'shoal_cluster_osd_maintenance{cluster="c", osd="2"}', values: '1x20'}
    alert_rule_test:
      - {eval_time: 2m30s, alertname: ShoalOSDDown}
      - eval_time: 3m
        alertname: ShoalOSDDown
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, osd: "0"}
            exp_annotations:
              summary: 'osd.0 is down'
              description: '"shoal log" says why. Start it, or read its log.'
      - {eval_time: 8m, alertname: ShoalOSDDown}

  - name: an alert lasts through an election
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_osd_up{cluster="c", osd="0"}', values: '0x5 stale 0x5'}
      - {series: 'shoal_cluster_osd_in{cluster="c", osd="0"}', values: '1x5 stale 1x5'}
      - {series: 'shoal_cluster_osd_maintenance{cluster="c", osd="0"}', values: '0x5 stale 0x5'}
    alert_rule_test:
      - eval_time: 3m
        alertname: ShoalOSDDown
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, osd: "0"}
            exp_annotations:
              summary: 'osd.0 is down'
              description: '"shoal log" says why. Start it, or read its log.'
      - eval_time: 3m30s
        alertname: ShoalOSDDown
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, osd: "0"}
            exp_annotations:
              summary: 'osd.0 is down'
              description: '"shoal log" says why. Start it, or read its log.'

  - name: two leaders at once give one alert
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_mon_in_quorum{cluster="c", mon="2", instance="a"}', values: '0x14 stale'}
      - {series: 'shoal_cluster_mon_in_quorum{cluster="c", mon="2", instance="b"}', values: '_x13 0x10'}
    alert_rule_test:
      - {eval_time: 4m, alertname: ShoalMonitorDown}
      - eval_time: 7m
        alertname: ShoalMonitorDown
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, mon: "2"}
            exp_annotations:
              summary: 'mon.2 is out of the quorum'
              description: 'Start it, or read its log.'
      - eval_time: 10m
        alertname: ShoalMonitorDown
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, mon: "2"}
            exp_annotations:
              summary: 'mon.2 is out of the quorum'
              description: 'Start it, or read its log.'

  - name: the quorum is lost, and then the last monitor
    interval: 30s
    input_series:
      - {series: 'shoal_mon_raft_leading{cluster="c", daemon="mon.0"}', values: '1x4 0x5 stale'}
      - {series: 'up{cluster="c", daemon="mon.0"}', values: '1x10 0x30'}
      - {series: 'up{cluster="c", daemon="mon.1"}', values: '1x4 0x40'}
    alert_rule_test:
      - {eval_time: 2m, alertname: ShoalNoLeader}
      - eval_time: 4m
        alertname: ShoalNoLeader
        exp_alerts:
          - exp_labels: {cluster: c, severity: critical}
            exp_annotations:
              summary: 'No monitor leads, or none can be scraped'
              description: 'Failed OSDs are not replaced, and the other alerts are blind. Start the monitors that are stopped.'
      - eval_time: 15m
        alertname: ShoalNoLeader
        exp_alerts:
          - exp_labels: {cluster: c, severity: critical}
            exp_annotations:
              summary: 'No monitor leads, or none can be scraped'
              description: 'Failed OSDs are not replaced, and the other alerts are blind. Start the monitors that are stopped.'

  - name: health checks, lasting and brief
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_health_check{cluster="c", check="pg_down"}', values: '2x40'}
      - {series: 'shoal_cluster_health_check{cluster="c", check="osd_full"}', values: '2 stale'}
      - {series: 'shoal_cluster_health_check{cluster="c", check="pg_degraded"}', values: '1x40'}
      - {series: 'shoal_cluster_health_check{cluster="c", check="pg_recovering"}', values: '1x40'}
    alert_rule_test:
      - {eval_time: 1m, alertname: ShoalHealthError}
      - eval_time: 90s
        alertname: ShoalHealthError
        exp_alerts:
          - exp_labels: {cluster: c, severity: critical, check: "pg_down"}
            exp_annotations:
              summary: 'Some data cannot be read or written (pg_down)'
              description: '"shoal status" gives the cause and the remedy.'
      - {eval_time: 14m, alertname: ShoalHealthWarning}
      - eval_time: 16m
        alertname: ShoalHealthWarning
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, check: "pg_degraded"}
            exp_annotations:
              summary: 'The health check pg_degraded fails'
              description: '"shoal status" gives the cause and the remedy.'

  - name: flapping
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_osd_up{cluster="c", osd="0"}', values: '1 0 1 0 1 0 1x5'}
      - {series: 'shoal_cluster_osd_up{cluster="c", osd="1"}', values: '1 0 1x9'}
      - {series: 'shoal_mon_raft_term{cluster="c", daemon="mon.0"}', values: '1+1x10'}
    alert_rule_test:
      - {eval_time: 2m, alertname: ShoalOSDFlapping}
      - eval_time: 4m
        alertname: ShoalOSDFlapping
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, osd: "0"}
            exp_annotations:
              summary: 'osd.0 keeps going down and coming back'
              description: '"shoal log" says why.'
      - {eval_time: 2m, alertname: ShoalFrequentElections}
      - eval_time: 4m
        alertname: ShoalFrequentElections
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning}
            exp_annotations:
              summary: 'The monitors keep electing leaders'
              description: 'Check their disks, and the network between them.'

  - name: a slow and a full OSD
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_osd_slow{cluster="c", osd="0"}', values: '1x20'}
      - {series: 'shoal_cluster_osd_slow{cluster="c", osd="1"}', values: '0x20'}
      - {series: 'shoal_cluster_osd_fill_ratio{cluster="c", osd="0"}', values: '0.8x20'}
      - {series: 'shoal_cluster_osd_fill_ratio{cluster="c", osd="1"}', values: '0.9x20'}
      - {series: 'shoal_cluster_osd_in{cluster="c", osd="0"}', values: '1x20'}
      - {series: 'shoal_cluster_osd_in{cluster="c", osd="1"}', values: '1x20'}
    alert_rule_test:
      - eval_time: 6m
        alertname: ShoalOSDSlow
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, osd: "0"}
            exp_annotations:
              summary: 'osd.0 is slow'
              description: 'Check its disk and network. If this lasts, run "shoal osd out 0".'
      - eval_time: 6m
        alertname: ShoalOSDNearlyFull
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, osd: "1"}
            exp_annotations:
              summary: 'osd.1 is 90% full'
              description: 'Remove data or add OSDs.'

  - name: a pool fills up
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_pool_usable_bytes{cluster="c", pool="fast"}', values: '1000-1x200'}
      - {series: 'shoal_cluster_pool_usable_bytes{cluster="c", pool="slow"}', values: '100000-1x200'}
    alert_rule_test:
      - eval_time: 90m
        alertname: ShoalPoolFillingUp
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, pool: "fast"}
            exp_annotations:
              summary: 'Pool fast will be full within two days'
              description: '"shoal df" says what limits it.'

  - name: recovery moves, and then stops
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_pgs{cluster="c", state="recovering"}', values: '4x140'}
      - {series: 'shoal_cluster_recovery_objects_left{cluster="c"}', values: '9x140'}
      - {series: 'shoal_osd_recovered_bytes_total{cluster="c", daemon="osd.0"}', values: '0+100x60 6000x80'}
    alert_rule_test:
      - {eval_time: 30m, alertname: ShoalRecoveryStalled}
      - eval_time: 60m
        alertname: ShoalRecoveryStalled
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning}
            exp_annotations:
              summary: 'Recovery makes no progress'
              description: '"shoal pg ls POOL" says what each PG waits for.'

  - name: a scrub is overdue, until scrubs are turned off
    interval: 30s
    input_series:
      - {series: 'shoal_cluster_scrub_interval_seconds{cluster="c"}', values: '600x200 0x20'}
      - {series: 'shoal_cluster_pool_scrub_began_timestamp_seconds{cluster="c", pool="late"}', values: '0x220'}
      - {series: 'shoal_cluster_pool_scrub_began_timestamp_seconds{cluster="c", pool="timely"}', values: '0+30x220'}
    alert_rule_test:
      - eval_time: 90m
        alertname: ShoalScrubOverdue
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, pool: "late"}
            exp_annotations:
              summary: 'The scrub of pool late is overdue'
              description: 'Its last round has not finished. Raise scrub_limit or scrub_interval.'
      - {eval_time: 105m, alertname: ShoalScrubOverdue}

  - name: a slow disk, and not a long queue
    interval: 30s
    input_series:
      - {series: 'shoal_osd_op_stage_seconds_bucket{cluster="c", daemon="osd.0", stage="disk", le="1.048576"}', values: '0+90x40'}
      - {series: 'shoal_osd_op_stage_seconds_bucket{cluster="c", daemon="osd.0", stage="disk", le="2.097152"}', values: '0+100x40'}
      - {series: 'shoal_osd_op_stage_seconds_bucket{cluster="c", daemon="osd.0", stage="disk", le="+Inf"}', values: '0+100x40'}
      - {series: 'shoal_osd_op_stage_seconds_bucket{cluster="c", daemon="osd.1", stage="queue", le="1.048576"}', values: '0+90x40'}
      - {series: 'shoal_osd_op_stage_seconds_bucket{cluster="c", daemon="osd.1", stage="queue", le="2.097152"}', values: '0+100x40'}
      - {series: 'shoal_osd_op_stage_seconds_bucket{cluster="c", daemon="osd.1", stage="queue", le="+Inf"}', values: '0+100x40'}
      - {series: 'shoal_osd_pebble_stalled_seconds_total{cluster="c", daemon="osd.0"}', values: '0+1x40'}
      - {series: 'shoal_osd_pebble_stalled_seconds_total{cluster="c", daemon="osd.1"}', values: '0+10x40'}
    alert_rule_test:
      - eval_time: 15m
        alertname: ShoalSlowDisk
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, daemon: "osd.0"}
            exp_annotations:
              summary: 'One op in a hundred waits over a second for the disk of osd.0'
              description: '"shoal ops" lists the slow ops, and "shoal top" who sends them.'
      - eval_time: 15m
        alertname: ShoalIndexStalls
        exp_alerts:
          - exp_labels: {cluster: c, severity: warning, daemon: "osd.1"}
            exp_annotations:
              summary: 'Writes to osd.1 wait for its index'
              description: 'The file system under the OSD''s folder is too slow for this load.'

  - name: a daemon is not scraped at any of its addresses
    interval: 30s
    input_series:
      - {series: 'up{cluster="c", daemon="osd.0", instance="old"}', values: '0x40'}
      - {series: 'up{cluster="c", daemon="osd.0", instance="new"}', values: '1x40'}
      - {series: 'up{cluster="c", daemon="osd.1"}', values: '0x40'}
    alert_rule_test:
      - eval_time: 16m
        alertname: ShoalDaemonNotScraped
        exp_alerts:
          - exp_labels: {cluster: c, severity: info, daemon: "osd.1"}
            exp_annotations:
              summary: 'Prometheus cannot scrape osd.1'
              description: 'If it runs, check the firewall, and its log for a port that is taken.'
