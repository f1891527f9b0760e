# Every field of version 1. Later releases must read this file as this one does.
version: 1
limits:
  api: {algorithm: token_bucket, quota: 20, per: 1m, burst: 40, tiers: {gold: {quota: 100, burst: 200}, silver: 30}}
  search: {algorithm: token_bucket, quota: 20, per: minute, stepped: true}
  es-writes: {algorithm: leaky_bucket, quota: 2_000, per: 1s}
  hourly: {algorithm: fixed_window, quota: 1000, per: 1h}
  eft-count: {algorithm: fixed_window, quota: 5, per: day, zone: Europe/Istanbul, tiers: {gold: 20, frozen: 0}}
  monthly-amount:
    algorithm: fixed_window
    quota: 300_000
    decimals: 2
    per: month
    tiers:
      gold: 1_000_000.50
  instant-amount: {algorithm: sliding_log, quota: 100.00, decimals: 2, per: 24h, resolution: 1m}
  exports: {algorithm: concurrency, quota: 3, lease: 10s}
  trial: {algorithm: sliding_log, quota: 10, per: 7d, shadow: true}
