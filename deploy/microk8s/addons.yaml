microk8s-addons:
  description: Addons of the anynode project
  addons:
    - name: anynode
      description: Local volumes on any node, tainted or not
      # Filled in from the chart by `make dist`.
      version: "@VERSION@"
      check_status: deployment.apps/anynode
      supported_architectures: [amd64, arm64]
