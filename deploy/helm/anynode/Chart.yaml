apiVersion: v2
name: anynode
description: Local volumes on any Kubernetes node, tainted or not
type: application
# The project's version: programs, image, manifest, addon and archives all take it from here.
version: 0.1.0
appVersion: 0.1.0
keywords: [storage, local, hostpath, provisioner, taints]
