package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Execute carries out a change. If the change lists conflicts, the apply is forced. If the object was deleted and recreated since it was
// read, Execute fails and leaves the new object alone.
func (a Applier) Execute(ctx context.Context, c Change) error {
	var err error
	switch c.Action {
	case Unchanged:
		if c.isOurs {
			a.seal(ctx, c.Live)
		}
	case Delete:
		precondition := client.Preconditions{UID: new(c.Live.GetUID())}
		err = client.IgnoreNotFound(a.Client.Delete(ctx, c.Object(), precondition, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	case Create, Update, TakeOver:
		err = a.write(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Ref, err)
	}
	return nil
}

func (a Applier) write(ctx context.Context, c Change) (err error) {
	if c.replace {
		if c.Live, err = a.replaceSpec(ctx, c); err != nil {
			return err
		}
	}
	desired, live := c.Desired.DeepCopy(), c.Live
	if c.owners != nil || c.replace {
		// The patch in handOver can conflict with a status update by the workload's controller. Such an update can come at any moment,
		// and is most likely just after the spec was replaced.
		if err := kube.RetryOnConflict(func() (err error) { live, err = a.handOver(ctx, c); return err }); err != nil {
			return err
		}
	}
	if live != nil {
		desired.SetUID(live.GetUID())
		if c.Exclusive {
			desired.SetResourceVersion(live.GetResourceVersion())
		}
	}
	applied, err := a.apply(ctx, desired, len(c.Conflicts) > 0)
	if err == nil {
		a.seal(ctx, applied)
	}
	return err
}

// handOver patches the object's managed fields so that our field manager owns the fields that kubectl or replaceSpec wrote. It first reads
// the object again, because the patch needs the current resource version, and every status update of a workload changes that version.
//
// It fails if the object was recreated or has changed since c.Live was read. Unless c.Exclusive is set, it ignores changes to the status
// and to the metadata that Clean removes.
func (a Applier) handOver(ctx context.Context, c Change) (Object, error) {
	live := c.Object()
	if err := a.Client.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
		return nil, err
	}
	if live.GetUID() != c.Live.GetUID() || !equality.Semantic.DeepEqual(Clean(live), Clean(c.Live)) ||
		(c.Exclusive && live.GetResourceVersion() != c.Live.GetResourceVersion()) {
		return nil, errors.New("the object changed while the plugin was taking ownership of its fields: run the command again")
	}
	owners, err := a.takeOver(live)
	if err != nil || owners == nil {
		return live, err
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": owners, "resourceVersion": live.GetResourceVersion()}})
	if err != nil {
		return nil, err
	}
	return live, a.Client.Patch(ctx, live, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(a.Manager))
}
