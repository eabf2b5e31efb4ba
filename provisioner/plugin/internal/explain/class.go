package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	// betaDefaultClassAnnotation is still honoured by Kubernetes.
	betaDefaultClassAnnotation = "storageclass.beta.kubernetes.io/is-default-class"
)

func isDefault(storageClass storagev1.StorageClass) bool {
	return storageClass.Annotations[defaultClassAnnotation] == "true" || storageClass.Annotations[betaDefaultClassAnnotation] == "true"
}

func classTarget(name string) kubectl.Target { return kubectl.Target{Kind: "storageclass", Name: name} }

// wantsNewVolume says whether the claim's class is what decides its fate, and could be looked up.
func (w *world) wantsNewVolume(claim *v1.PersistentVolumeClaim) bool {
	_, isStatic := w.pairs[keyOf(claim)]
	return claim.Spec.VolumeName == "" && !isStatic && w.Saw(view.Classes)
}

// ownClass returns a valid class of anynode's to suggest, or "".
func (w *world) ownClass() string {
	for _, storageClass := range pointers(w.Classes) {
		if ours, _ := w.Install.Resolve(storageClass, nil); ours != nil {
			return storageClass.Name
		}
	}
	return ""
}

func noDefaultClass(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	if !w.wantsNewVolume(claim) || storagehelpers.PersistentVolumeClaimHasClass(claim) || slices.ContainsFunc(w.Classes, isDefault) {
		return nil
	}
	f := problem(NoDefaultClass, "The claim names no StorageClass, and the cluster has no default class.")
	name := w.ownClass()
	if name == "" {
		return one(f.fix(kubectl.Say("Create a class, and set the claim's storageClassName to it.")))
	}
	return one(f.fix(
		kubectl.Run(fmt.Sprintf("Give the claim a class, such as %s:", name),
			"patch", "pvc", "-n", claim.Namespace, "--type=merge", "-p", kubectl.JSON(kubectl.At("spec.storageClassName", name))).For(claim.Name),
		kubectl.Say(fmt.Sprintf("For claims to come, annotate a class with %s=true.", defaultClassAnnotation))))
}

func missingClass(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	if !w.wantsNewVolume(claim) || name == "" || w.objects.Class(name) != nil {
		return nil
	}
	f := problem(MissingClass, "The claim asks for StorageClass %q, which does not exist.", name)
	model := nearest(name, namesIn("", w.Classes))
	if model != "" {
		f = f.detail("Did you mean %q?", model)
	} else if model = w.ownClass(); model == "" {
		return one(f.fix(kubectl.Say("Create that class, or create the claim again with one that exists.")))
	}
	renamed := kubectl.Object{"metadata": kubectl.Object{
		"name": name, "uid": nil, "resourceVersion": nil, "labels": nil, "ownerReferences": nil,
		"annotations": kubectl.Object{defaultClassAnnotation: nil, betaDefaultClassAnnotation: nil, v1.LastAppliedConfigAnnotation: nil},
	}}
	return one(f.fix(kubectl.Copy(fmt.Sprintf("A claim's class cannot change. Create the claim again with class %s, or copy that class to this name:", model),
		classTarget(model), renamed)))
}

// settingsRefused tells the replaced provisioner's settings from its class: they are at fault if a class without parameters fails too.
func settingsRefused(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	storageClass := w.classOf(claim)
	if storageClass == nil || storageClass.Provisioner != w.Install.Takeover || invalidClass(w, claim) == nil {
		return nil
	}
	_, err := w.Install.Resolve(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: storageClass.Name}, Provisioner: storageClass.Provisioner}, nil)
	if err == nil {
		return nil
	}
	if w.Install.TakeoverSource == "" {
		// Only the controller knows why it has none.
		_, why := errcode.Read(w.latest(claim, names.ReasonProvisioningFailed))
		return one(problem(SettingsRefused, "anynode has not found the settings of %s, which it replaces.", storageClass.Provisioner).
			detail("%s", cmp.Or(why, err.Error())))
	}
	f := problem(SettingsRefused, "anynode refuses the settings of %s in %s.", storageClass.Provisioner, w.Install.TakeoverSource).detail("%v", err)
	kind, object, _ := strings.Cut(w.Install.TakeoverSource, " ")
	namespace, name, _ := strings.Cut(object, "/")
	return one(f.fix(kubectl.Run("Correct them there, and anynode reads them again. The StorageClass needs no change. If the object is gone, create it again:",
		kubectl.Target{Kind: strings.ToLower(kind), Namespace: namespace, Name: name}.Args("edit")...)))
}

func invalidClass(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	storageClass := w.classOf(claim)
	if storageClass == nil || !w.wantsNewVolume(claim) {
		return nil
	}
	_, err := w.Install.Resolve(storageClass, claim)
	if err == nil {
		return nil
	}
	return one(problem(InvalidClass, "StorageClass %q has bad parameters.", storageClass.Name).detail("%v", err).fix(
		kubectl.Run("Save what this prints to a file, correct it, and pass the file to kubectl replace --force -f:",
			classTarget(storageClass.Name).Args("get", "-o", "yaml")...)))
}
