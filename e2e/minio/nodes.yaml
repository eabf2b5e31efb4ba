# Six workers that are reserved for MinIO.
nodes:
  - role: control-plane
  - role: worker
    labels: {hds-name: hds-1}
    kubeadmConfigPatches: &reserved
      - |
        kind: JoinConfiguration
        nodeRegistration:
          taints: [{key: node-role.miceli.tech, value: hds, effect: NoSchedule}]
  - {role: worker, labels: {hds-name: hds-2}, kubeadmConfigPatches: *reserved}
  - {role: worker, labels: {hds-name: hds-3}, kubeadmConfigPatches: *reserved}
  - {role: worker, labels: {hds-name: hds-4}, kubeadmConfigPatches: *reserved}
  - {role: worker, labels: {hds-name: hds-5}, kubeadmConfigPatches: *reserved}
  - {role: worker, labels: {hds-name: hds-6}, kubeadmConfigPatches: *reserved}
