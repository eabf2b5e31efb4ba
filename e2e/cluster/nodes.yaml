# One control plane and three workers: plain, NoSchedule and NoExecute.
nodes:
  - role: control-plane
  - role: worker
  - role: worker
    kubeadmConfigPatches:
      - |
        kind: JoinConfiguration
        nodeRegistration:
          taints: [{key: test, value: "true", effect: NoSchedule}]
  - role: worker
    kubeadmConfigPatches:
      - |
        kind: JoinConfiguration
        nodeRegistration:
          taints: [{key: dedicated, value: storage, effect: NoExecute}]
