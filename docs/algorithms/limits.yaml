limits:
  api: {algorithm: token_bucket, quota: 60, per: 1m}
