# Two teams share four nodes of 8 GPUs. docs/concepts.md applies these files one at a time.
apiVersion: cellwright/v1
kind: Team
metadata: {name: research}
---
apiVersion: cellwright/v1
kind: Team
metadata: {name: vision}
---
apiVersion: cellwright/v1
kind: Queue
metadata: {name: research}
spec:
  teams: [research]
  quota: [{gpus: 16}]
---
apiVersion: cellwright/v1
kind: Queue
metadata: {name: vision}
spec:
  teams: [vision]
  quota: [{gpus: 16}]
