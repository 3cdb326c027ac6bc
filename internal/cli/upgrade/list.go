package upgrade

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

// Summary is one row in the list of upgrades. Scripts rely on its JSON form.
type Summary struct {
	Name      string                `json:"name"`
	Action    v1alpha1.Action       `json:"action"`
	Version   string                `json:"version"`
	Phase     v1alpha1.UpgradePhase `json:"phase"`
	Message   string                `json:"message"`
	Total     int32                 `json:"total"`
	Succeeded int32                 `json:"succeeded"`
	Skipped   int32                 `json:"skipped"`
	Failed    int32                 `json:"failed"`
	CreatedAt time.Time             `json:"createdAt"`

	// Started is set once the upgrade has left the queue.
	Started bool `json:"-"`
}

// List returns every upgrade, the oldest first.
func (c Client) List(ctx context.Context) ([]Summary, error) {
	var list v1alpha1.OSUpgradeList
	if err := c.API.List(ctx, &list); err != nil {
		return nil, noCRD(err)
	}
	all := make([]Summary, len(list.Items))
	for i, u := range list.Items {
		s := u.Status
		all[i] = Summary{
			Name: u.Name, Action: u.Spec.Action.OrDefault(), Version: cmp.Or(s.Version, u.Spec.Version), Phase: cmp.Or(s.Phase, v1alpha1.UpgradeQueued), Message: s.Message,
			Total: s.Total, Succeeded: s.Succeeded, Skipped: s.Skipped, Failed: s.Failed, CreatedAt: u.CreationTimestamp.UTC(), Started: s.StartedAt != nil,
		}
	}
	slices.SortStableFunc(all, func(a, b Summary) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, nil
}
