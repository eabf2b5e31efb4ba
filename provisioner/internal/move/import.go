package move

import (
	"fmt"
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// Import is the copying of a node's directory into a new claim. Its phases are Checking,
// Copying, Switching and Moved, or Undone if the claim is deleted before Switching.
//
// The plugin writes the journal, and then a claim that names ImportedVolume as its PV.
// The claim only has the controller look: the directory is named in anynode's namespace, which only admins write.
type Import struct {
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	From      string `json:"from"`
	Directory string `json:"directory"`
	To        string `json:"to"`

	// The controller fills in the rest.
	ClaimUID types.UID `json:"claimUID,omitempty"`
	Copy
	PV *v1.PersistentVolume `json:"pv,omitempty"`
}

// ImportEntry is an import as its journal has it.
type ImportEntry = journal.Entry[Import]

const importPrefix = "anynode-import-"

// Imports returns the journal of imports in anynode's namespace.
func Imports(client kubernetes.Interface, namespace string) journal.Journal[Import] {
	return journal.Open[Import](client, namespace, "import")
}

// ImportedVolume is the name of the PV that the import of this id makes.
func ImportedVolume(id string) string { return importPrefix + id }

// AwaitedImport returns the id of the import that the claim waits for.
func AwaitedImport(claim *v1.PersistentVolumeClaim) (id string, waits bool) {
	id, named := strings.CutPrefix(claim.Spec.VolumeName, importPrefix)
	return id, named && claim.Status.Phase != v1.ClaimBound && claim.Status.Phase != v1.ClaimLost
}

// Check returns the claim's class, or why the directory cannot be imported into that claim on the node.
func (i Import) Check(
	resolve class.Resolver, storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim, to *v1.Node,
) (*class.Class, error) {
	if !path.IsAbs(i.Directory) || path.Clean(i.Directory) != i.Directory || i.Directory == "/" {
		return nil, fmt.Errorf("%q must be the absolute path of a directory below /", i.Directory)
	}
	c, err := resolve(storageClass, claim)
	if err != nil {
		return nil, err
	} else if c == nil {
		return nil, fmt.Errorf("anynode does not serve class %s; name one of its classes", storageClass.Name)
	}
	if c.Shared {
		return nil, inventory.ErrCopyToShare
	}
	if err := inventory.CheckSite(to, storageClass, c); err != nil {
		return nil, fmt.Errorf("class %s can have no volume on node %s: %w", c.Name, to.Name, err)
	}
	for _, base := range c.PathsOn(to) {
		if i.From == i.To && task.Within(base, i.Directory) {
			return nil, fmt.Errorf("%s holds the base path %s, so it would be copied into itself; name a directory further down", i.Directory, base)
		}
	}
	return c, nil
}
