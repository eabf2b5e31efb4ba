package names

// MountsLabel marks the ConfigMap, in anynode's namespace, that says which base paths of a node have had a disk.
const MountsLabel = "anynode.io/mounts"

// Protected is the annotation of a node that lists, with commas, the AutoscalerAnnotations that anynode has set there.
const Protected = "anynode.io/protected"

// AutoscalerAnnotations keep cluster-autoscaler and Karpenter from removing a node, if their value is "true".
func AutoscalerAnnotations() []string {
	return []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}
}
