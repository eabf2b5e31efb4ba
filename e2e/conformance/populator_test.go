package conformance_test

import (
	"context"
	"path"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/test/e2e/framework"
	e2epod "k8s.io/kubernetes/test/e2e/framework/pod"
	e2epv "k8s.io/kubernetes/test/e2e/framework/pv"
	"k8s.io/kubernetes/test/e2e/framework/testfiles"
	admission "k8s.io/pod-security-admission/api"
)

// withoutPopulatorPods leaves out the populator and its validator, whose images the nodes cannot pull.
type withoutPopulatorPods struct{ testfiles.FileSource }

func (w withoutPopulatorPods) ReadTestFile(name string) ([]byte, error) {
	switch path.Base(name) {
	case "hello-populator-deploy.yaml", "setup-data-source-validator.yaml":
		return []byte("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: unused}\n"), nil
	}
	return w.FileSource.ReadTestFile(name)
}

// providePopulator runs a stand-in for that populator beside the one spec that needs it.
func providePopulator(f *framework.Framework) {
	ginkgo.BeforeEach(func(ctx context.Context) {
		if !strings.Contains(ginkgo.CurrentSpecReport().LeafNodeText, "any volume data source") {
			return
		}
		namespace, err := f.CreateNamespace(ctx, "populator", nil)
		framework.ExpectNoError(err)
		// The suite's client shows PVs with a second source, which must not be written back.
		plain, err := kubernetes.NewForConfig(f.ClientConfig())
		framework.ExpectNoError(err)
		p := populator{f: f, plain: plain, namespace: namespace.Name}

		lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer ginkgo.GinkgoRecover()
			p.populate(lifetime)
		}()
		ginkgo.DeferCleanup(func() {
			stop()
			<-done
		})
	})
}

// A populator fills a plain claim in its own namespace, and then hands that claim's PV to the user's.
type populator struct {
	f         *framework.Framework
	plain     kubernetes.Interface
	namespace string
}

func (p populator) populate(ctx context.Context) {
	wanted := p.awaitScheduledClaim(ctx)
	node := wanted.Annotations[volumehelpers.AnnSelectedNode]
	claims := p.plain.CoreV1().PersistentVolumeClaims(p.namespace)
	own := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "prime", Annotations: map[string]string{volumehelpers.AnnSelectedNode: node}},
		Spec:       *wanted.Spec.DeepCopy(),
	}
	own.Spec.DataSource, own.Spec.DataSourceRef = nil, nil
	own, err := claims.Create(ctx, own, metav1.CreateOptions{})
	framework.ExpectNoError(err)

	p.fill(ctx, own, wanted)
	own, err = claims.Get(ctx, own.Name, metav1.GetOptions{})
	framework.ExpectNoError(err)
	p.handOver(ctx, own.Spec.VolumeName, wanted)
	framework.ExpectNoError(e2epv.WaitForPersistentVolumeClaimPhase(ctx, corev1.ClaimBound, p.plain, wanted.Namespace, wanted.Name,
		framework.Poll, p.f.Timeouts.ClaimBound))
	framework.ExpectNoError(claims.Delete(ctx, own.Name, metav1.DeleteOptions{}))
}

func (p populator) awaitScheduledClaim(ctx context.Context) *corev1.PersistentVolumeClaim {
	var claim corev1.PersistentVolumeClaim
	gomega.Eventually(ctx, func(g gomega.Gomega) {
		list, err := p.plain.CoreV1().PersistentVolumeClaims(p.f.Namespace.Name).List(ctx, metav1.ListOptions{})
		g.Expect(err).To(gomega.Succeed())
		g.Expect(list.Items).To(gomega.HaveLen(1))
		claim = list.Items[0]
		g.Expect(claim.Annotations).To(gomega.HaveKey(volumehelpers.AnnSelectedNode))
	}).Should(gomega.Succeed())
	return &claim
}

// fill writes the file that the wanted claim's data source describes.
func (p populator) fill(ctx context.Context, own, wanted *corev1.PersistentVolumeClaim) {
	hellos := schema.GroupVersionResource{Group: "hello.example.com", Version: "v1alpha1", Resource: "hellos"}
	source, err := p.f.DynamicClient.Resource(hellos).Namespace(wanted.Namespace).Get(ctx, wanted.Spec.DataSourceRef.Name, metav1.GetOptions{})
	framework.ExpectNoError(err)
	spec, _, err := unstructured.NestedStringMap(source.Object, "spec")
	framework.ExpectNoError(err)

	pod := e2epod.MakePod(p.namespace, nil, []*corev1.PersistentVolumeClaim{own}, admission.LevelPrivileged, "")
	pod.Spec.NodeName = own.Annotations[volumehelpers.AnnSelectedNode]
	pod.Spec.Containers[0].Command = []string{"sh", "-c", `echo "$1" >"$2"`, "sh", spec["fileContents"], path.Join(e2epod.VolumeMountPath1, spec["fileName"])}
	pod, err = p.f.ClientSet.CoreV1().Pods(p.namespace).Create(ctx, pod, metav1.CreateOptions{})
	framework.ExpectNoError(err)
	framework.ExpectNoError(e2epod.WaitForPodSuccessInNamespace(ctx, p.plain, pod.Name, p.namespace))
	framework.ExpectNoError(e2epod.DeletePodWithWait(ctx, p.plain, pod))
}

func (p populator) handOver(ctx context.Context, name string, claim *corev1.PersistentVolumeClaim) {
	pvs := p.plain.CoreV1().PersistentVolumes()
	framework.ExpectNoError(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pv, err := pvs.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID = claim.Namespace, claim.Name, claim.UID
		_, err = pvs.Update(ctx, pv, metav1.UpdateOptions{})
		return err
	}))
}
