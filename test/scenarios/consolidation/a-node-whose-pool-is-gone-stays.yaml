nodes:
  - {name: orphan, pool: gone}
expect:
  keep: {orphan: NoPool}
