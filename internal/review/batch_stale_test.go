package review_test

import (
	"fmt"
	"testing"
)

func TestPreviewFindsStaleEventsOnIndependentRoutes(t *testing.T) {
	d, _ := failedDesk(t, []delivery{
		{id: "evt_old", object: "in_1"}, {id: "evt_newest", object: "in_1", second: 120},
		{id: "evt_both_failed", object: "in_2"}, {id: "evt_both_failed_too", object: "in_2", second: 60}, {id: "evt_shop", source: "shop", object: "in_1"},
	})
	d.process(delivery{id: "evt_applied", object: "in_1", second: 60})
	var shares []string
	for _, s := range d.preview(replayFailed).Risks {
		shares = append(shares, fmt.Sprintf("%s/%s/%d", s.Risk, s.Effect, s.Count))
	}
	d.same("shares", shares, []string{"external/Ships goods/3", "local//1", "stale/Ships goods/1"})
}
