package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain"
)

const completionTimeout = 5 * time.Second

// lister lists the objects whose names may complete a word.
type lister func(context.Context, *session) (runtime.Object, error)

func namespaceNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
}

func nodeNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
}

func claimNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.client.CoreV1().PersistentVolumeClaims(s.namespace).List(ctx, metav1.ListOptions{})
}

func podNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.client.CoreV1().Pods(s.namespace).List(ctx, metav1.ListOptions{})
}

func volumeNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
}

func snapshotNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.snapshots.VolumeSnapshots(s.namespace).List(ctx, metav1.ListOptions{})
}

func classNames(ctx context.Context, s *session) (runtime.Object, error) {
	return s.client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
}

func completeFlag(command *cobra.Command, name string, complete cobra.CompletionFunc) {
	utilruntime.Must(command.RegisterFlagCompletionFunc(name, complete)) // It fails only for a flag that does not exist.
}

// completeFrom completes a name, after a prefix such as "pod/" if that was typed.
func (s *session) completeFrom(list lister) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		if s.connect() != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		objects, err := list(ctx, s)
		var words []string
		if err != nil || meta.EachListItem(objects, func(object runtime.Object) error {
			if word := typed[:strings.Index(typed, "/")+1] + object.(metav1.Object).GetName(); strings.HasPrefix(word, typed) {
				words = append(words, word)
			}
			return nil
		}) != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) completeContext(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, err := s.kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	names := slices.Sorted(maps.Keys(config.Contexts))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func (s *session) completeTarget(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	listers := map[string]lister{explain.Pod: podNames, explain.Claim: claimNames, explain.Volume: volumeNames, explain.Snapshot: snapshotNames}
	kind, _, hasKind := strings.Cut(typed, "/")
	switch {
	case len(args) == 1 && listers[kinds[args[0]]] != nil:
		return s.completeFrom(listers[kinds[args[0]]])(command, args, typed)
	case len(args) > 0:
		return nil, cobra.ShellCompDirectiveNoFileComp
	case hasKind && listers[kinds[kind]] != nil:
		return s.completeFrom(listers[kinds[kind]])(command, args, typed)
	}
	return []string{"pod/", "pvc/", "pv/", "volumesnapshot/"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
