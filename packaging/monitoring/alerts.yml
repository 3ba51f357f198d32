# Prometheus's alert rules for Shoal. docs/monitoring.md describes them.
#
# Only the leading monitor serves shoal_cluster_*. last_over_time bridges the gap of an
# election, and max counts a series once in a job that lacks honor_labels.
groups:
  - name: shoal
    rules:
      - alert: ShoalNoLeader
        expr: max by (cluster) (shoal_mon_raft_leading or 0 * up{daemon=~"mon\\..+"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No monitor leads, or none can be scraped
          description: Failed OSDs are not replaced, and the other alerts are blind. Start the monitors that are stopped.

      - alert: ShoalHealthError
        expr: max by (cluster, check) (last_over_time(shoal_cluster_health_check[1m])) == 2
        for: 90s
        labels: {severity: critical}
        annotations:
          summary: Some data cannot be read or written ({{ $labels.check }})
          description: '"shoal status" gives the cause and the remedy.'

      - alert: ShoalHealthWarning
        expr: max by (cluster, check) (last_over_time(shoal_cluster_health_check{check!~"osd_down|osd_slow|osd_nearfull|mon_down|pg_recovering"}[1m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The health check {{ $labels.check }} fails
          description: '"shoal status" gives the cause and the remedy.'

      - alert: ShoalOSDDown
        expr: |
          max by (cluster, osd) (last_over_time(shoal_cluster_osd_up[1m])) == 0
          and max by (cluster, osd) (last_over_time(shoal_cluster_osd_in[1m])) == 1
          and max by (cluster, osd) (last_over_time(shoal_cluster_osd_maintenance[1m])) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: osd.{{ $labels.osd }} is down
          description: '"shoal log" says why. Start it, or read its log.'

      - alert: ShoalOSDFlapping
        expr: max by (cluster, osd) (changes(shoal_cluster_osd_up[30m])) >= 6
        labels: {severity: warning}
        annotations:
          summary: osd.{{ $labels.osd }} keeps going down and coming back
          description: '"shoal log" says why.'

      - alert: ShoalOSDSlow
        expr: max by (cluster, osd) (last_over_time(shoal_cluster_osd_slow[1m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: osd.{{ $labels.osd }} is slow
          description: Check its disk and network. If this lasts, run "shoal osd out {{ $labels.osd }}".

      - alert: ShoalOSDNearlyFull
        expr: |
          max by (cluster, osd) (last_over_time(shoal_cluster_osd_fill_ratio[1m])) > 0.85
          and max by (cluster, osd) (last_over_time(shoal_cluster_osd_in[1m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: osd.{{ $labels.osd }} is {{ $value | humanizePercentage }} full
          description: Remove data or add OSDs.

      - alert: ShoalPoolFillingUp
        expr: |
          max by (cluster, pool) (predict_linear(shoal_cluster_pool_usable_bytes[6h], 2 * 86400)) < 0
          and max by (cluster, pool) (last_over_time(shoal_cluster_pool_usable_bytes[1m]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} will be full within two days
          description: '"shoal df" says what limits it.'

      - alert: ShoalMonitorDown
        expr: max by (cluster, mon) (last_over_time(shoal_cluster_mon_in_quorum[1m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: mon.{{ $labels.mon }} is out of the quorum
          description: Start it, or read its log.

      - alert: ShoalFrequentElections
        expr: max by (cluster) (changes(shoal_mon_raft_term[30m])) >= 6
        labels: {severity: warning}
        annotations:
          summary: The monitors keep electing leaders
          description: Check their disks, and the network between them.

      - alert: ShoalRecoveryStalled
        expr: |
          max by (cluster) (last_over_time(shoal_cluster_pgs{state="recovering"}[1m])) > 0
          and max by (cluster) (changes(shoal_cluster_recovery_objects_left[10m])) == 0
          unless sum by (cluster) (rate(shoal_osd_recovered_bytes_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Recovery makes no progress
          description: '"shoal pg ls POOL" says what each PG waits for.'

      - alert: ShoalScrubOverdue
        expr: |
          time() - max by (cluster, pool) (last_over_time(shoal_cluster_pool_scrub_began_timestamp_seconds[1m]))
          > on (cluster) group_left 2 * (max by (cluster) (last_over_time(shoal_cluster_scrub_interval_seconds[1m])) > 0)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The scrub of pool {{ $labels.pool }} is overdue
          description: Its last round has not finished. Raise scrub_limit or scrub_interval.

      - alert: ShoalSlowDisk
        expr: histogram_quantile(0.99, sum by (cluster, daemon, le) (rate(shoal_osd_op_stage_seconds_bucket{stage="disk"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One op in a hundred waits over a second for the disk of {{ $labels.daemon }}
          description: '"shoal ops" lists the slow ops, and "shoal top" who sends them.'

      - alert: ShoalIndexStalls
        expr: max by (cluster, daemon) (rate(shoal_osd_pebble_stalled_seconds_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Writes to {{ $labels.daemon }} wait for its index
          description: The file system under the OSD's folder is too slow for this load.

      - alert: ShoalDaemonNotScraped
        expr: max by (cluster, daemon) (up{daemon=~"(mon|osd)\\..+"}) == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Prometheus cannot scrape {{ $labels.daemon }}
          description: If it runs, check the firewall, and its log for a port that is taken.
