package loop

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestFailedKeyIsRetriedAndCountedUnderTheLoopsName(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	if err := RegisterMetrics(registry); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(queueMetrics.retries.Reset)
	tries := 0
	synctest.Test(t, func(t *testing.T) {
		l := New("flaky", func(context.Context, string) error {
			if tries++; tries < 3 {
				return errors.New("not yet")
			}
			return nil
		})
		l.Add("key")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		l.Run(ctx, 2)
	})

	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var retries float64
	for _, family := range families {
		if metric := family.GetMetric()[0]; family.GetName() == "workqueue_retries_total" && metric.GetLabel()[0].GetValue() == "flaky" {
			retries = metric.GetCounter().GetValue()
		}
	}
	if tries != 3 || retries != 2 {
		t.Errorf("got %d tries and %v counted retries, want 3 and 2", tries, retries)
	}
}
