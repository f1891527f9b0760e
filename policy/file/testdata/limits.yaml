limits:
  api:            {algorithm: token_bucket, quota: 20, per: 1m, burst: 40}
  eft-count:      {algorithm: fixed_window, quota: 5, per: day, zone: Europe/Istanbul, tiers: {gold: 20}}
  instant-amount: {algorithm: sliding_log, quota: 100.00, decimals: 2, per: 24h}
