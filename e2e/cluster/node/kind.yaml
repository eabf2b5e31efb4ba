# What kind must know about the node image that is built here.
kubeadmConfigPatchesJSON6902:
  # It has no CoreDNS.
  - group: kubeadm.k8s.io
    version: v1beta3
    kind: InitConfiguration
    patch: '[{"op": "add", "path": "/skipPhases/-", "value": "addon/coredns"}]'
  # Its etcd is Debian's, and kubeadm picks etcd's flags by this tag.
  - group: kubeadm.k8s.io
    version: v1beta3
    kind: ClusterConfiguration
    patch: '[{"op": "add", "path": "/etcd", "value": {"local": {"imageTag": "3.5.16-0"}}}]'
