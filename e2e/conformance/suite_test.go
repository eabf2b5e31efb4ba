// Package conformance_test runs Kubernetes' own storage suites against anynode, on the test cluster's tainted nodes.
// The script run, beside it, prepares the cluster and starts them.
package conformance_test

import (
	"context"
	"flag"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"k8s.io/kubernetes/test/e2e/framework"
	_ "k8s.io/kubernetes/test/e2e/framework/debug/init" // A failed spec then prints its events and pods.
	"k8s.io/kubernetes/test/e2e/framework/testfiles"
	storageframework "k8s.io/kubernetes/test/e2e/storage/framework"
	"k8s.io/kubernetes/test/e2e/storage/testsuites"
	manifests "k8s.io/kubernetes/test/e2e/testing-manifests"
)

func TestMain(m *testing.M) {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	testfiles.AddFileSource(withoutPopulatorPods{manifests.GetE2ETestingManifestsFS()})
	framework.NewFrameworkExtensions = append(framework.NewFrameworkExtensions, adaptClient, providePopulator)
	for _, newSuite := range testsuites.CSISuites {
		register(newSuite())
	}
	framework.AfterReadingAllFlags(&framework.TestContext)
	m.Run()
}

func register(suite storageframework.TestSuite) {
	info := suite.GetTestSuiteInfo()
	define := func() {
		for _, pattern := range info.TestPatterns {
			storageframework.RegisterTests(suite, newDriver(info.Name), pattern)
		}
	}
	if info.Name == "capacity" {
		// Capacity is off by default, and is turned on only for the specs that run alone.
		framework.Describe("anynode", framework.WithSerial(), define)
		return
	}
	framework.Describe("anynode", define)
}

func TestStorageSuites(t *testing.T) {
	gomega.RegisterFailHandler(framework.Fail)
	suite, reporter := framework.CreateGinkgoConfig()
	ginkgo.RunSpecs(t, "Kubernetes' storage suites", suite, reporter)
}

var _ = ginkgo.BeforeSuite(startBastion)

var _ = ginkgo.SynchronizedAfterSuite(func() {}, func(ctx context.Context) {
	defer wipeNodes(ctx)
	expectNothingLeft(ctx)
})

var _ = ginkgo.ReportAfterSuite("Skipped specs", explainSkips)
