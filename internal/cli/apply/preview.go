package apply

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Applier applies objects as one field manager.
type Applier struct {
	Client  *kube.Client
	Manager string
}

// Read gets the objects concurrently. An object that does not exist is left out of live. An object that the user may not read is listed
// in forbidden. A CRD has only its metadata: see Whole.
func (a Applier) Read(ctx context.Context, refs []kube.Ref) (live map[kube.Ref]Object, forbidden []kube.Ref, err error) {
	objects, denied := make([]Object, len(refs)), make([]bool, len(refs))
	err = kube.Each(refs, func(i int, ref kube.Ref) error {
		switch o, err := a.get(ctx, ref); {
		case err == nil:
			objects[i] = o
		case apierrors.IsForbidden(err):
			denied[i] = true
		case !apierrors.IsNotFound(err):
			return fmt.Errorf("reading %s: %w", ref, err)
		}
		return nil
	})
	live = map[kube.Ref]Object{}
	for i, ref := range refs {
		if objects[i] != nil {
			live[ref] = objects[i]
		} else if denied[i] {
			forbidden = append(forbidden, ref)
		}
	}
	return live, forbidden, err
}

// Preview asks the API server what applying desired would do to the live object. Pass nil for live if the object does not exist.
func (a Applier) Preview(ctx context.Context, desired, live Object) (Change, error) {
	c := Change{Ref: kube.RefOf(desired), Live: live, Desired: desired, isOurs: true}
	var err error
	if c.owners, err = a.takeOver(live); err != nil {
		return c, fmt.Errorf("%s: %w", c.Ref, err)
	}
	switch {
	case c.owners != nil:
		err = a.previewTakeOver(ctx, &c)
	case isSame(desired, live):
		c.Result = live
	default:
		err = c.try(func(force bool) (Object, error) { return a.apply(ctx, desired, force, client.DryRunAll) })
	}
	if apierrors.IsInvalid(err) && a.previewReplace(ctx, &c) {
		err = nil
	}
	if live == nil {
		c.Result = desired // a new object is shown without the server's defaults, which would only clutter the diff
	}
	c.classify()
	if err != nil {
		c.dryRunFailed = true
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && live == nil && apierrors.IsNotFound(err) {
			if details := status.ErrStatus.Details; details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err) {
				return c, fmt.Errorf("%s: this cluster does not serve %s; its Kubernetes version is too old", c.Ref, desired.GetAPIVersion())
			}
			// These NotFound errors are expected: the object's namespace, or the role that a binding refers to, has not been created yet.
			return c, nil
		}
		return c, fmt.Errorf("%s: %w", c.Ref, err)
	}
	return c, nil
}

// isSame reports whether an apply could change nothing, so that it need not be tried.
func isSame(desired, live Object) bool {
	return live != nil && equality.Semantic.DeepEqual(Clean(asStored(desired)), Clean(live))
}

// Compare computes a change locally. Unlike Preview, it does not see the server's defaults, validation or webhooks.
func (a Applier) Compare(desired, live Object) (c Change, err error) {
	c = Change{Ref: kube.RefOf(desired), Live: live, Desired: desired, Result: desired}
	if isSame(desired, live) {
		c.Result = live
	} else if live != nil {
		if c.Result, err = a.applyLocally(desired, live, true); err != nil {
			return c, fmt.Errorf("%s: %w", c.Ref, err)
		}
	}
	c.classify()
	return c, nil
}

// try runs an apply. If the apply reports conflicts, try records them and runs the apply again with force.
func (c *Change) try(apply func(force bool) (Object, error)) (err error) {
	c.Result, err = apply(false)
	if c.Conflicts = conflictsIn(err); len(c.Conflicts) > 0 {
		c.Result, err = apply(true)
	}
	return err
}

func (c *Change) classify() {
	switch {
	case c.Live == nil:
		c.Action = Create
	case c.Result == nil || !equality.Semantic.DeepEqual(Clean(c.Live), Clean(c.Result)):
		c.Action = Update
	case c.owners != nil:
		c.Action = TakeOver
	default:
		// The result equals the live object, so there is nothing to write. The dry-run can still have reported a conflict, if a webhook
		// changed our value back to the live one. Drop such conflicts, because the apply would overwrite nothing.
		c.Conflicts = nil
	}
}

func (a Applier) apply(ctx context.Context, desired Object, force bool, options ...client.ApplyOption) (Object, error) {
	options = append(slices.Clone(options), client.FieldOwner(a.Manager))
	if force {
		options = append(options, client.ForceOwnership)
	}
	result := desired.DeepCopy()
	if err := a.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(result), options...); err != nil {
		return nil, err
	}
	return result, nil
}

var conflictManager = regexp.MustCompile(`".*?"( with subresource ".*?")?`)

func conflictsIn(err error) []Conflict {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Details == nil {
		return nil
	}
	var conflicts []Conflict
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Type == metav1.CauseTypeFieldManagerConflict {
			conflicts = append(conflicts, Conflict{cause.Field, conflictManager.FindString(cause.Message)})
		}
	}
	return conflicts
}
