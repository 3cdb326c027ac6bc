package integration

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func (c *cluster) evicted(pod *corev1.Pod) error {
	Check(c.t, c.Get(c.t.Context(), client.ObjectKeyFromObject(pod), pod))
	if pod.DeletionTimestamp == nil {
		return errors.New("pod " + pod.Name + " was not evicted")
	}
	return nil
}

func TestADrainEvictsEachPodOnceAndNeverOurs(t *testing.T) {
	r := newRollout(t, "a", "b")
	tolerant := func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	web, stubborn := r.pod("web", "a", nil), r.pod("stubborn", "a", tolerant)
	ours := r.pod("ours", "a", func(pod *corev1.Pod) { pod.Labels, pod.OwnerReferences = component.Labels(component.Shell), nil })
	r.serve()
	r.start("u", "")
	Eventually(t, func() error { return errors.Join(r.evicted(web), r.evicted(stubborn)) })
	r.remove(stubborn)
	back := r.pod("stubborn", "a", tolerant)
	r.stays("u", "Running a=Draining,cordoned b=Staged", "waiting for pod mono-system/web to stop")
	// Simulate another pod of web's ReplicaSet that the scheduler was already binding when the node was cordoned. It must be evicted too.
	late := r.pod("late", "", func(pod *corev1.Pod) { pod.OwnerReferences = web.OwnerReferences })
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: late.Name}, Target: corev1.ObjectReference{Name: "a"}}
	Check(t, r.Typed.CoreV1().Pods(namespace).Bind(t.Context(), binding, metav1.CreateOptions{}))
	Eventually(t, func() error { return r.evicted(late) })
	r.remove(late)
	Check(t, EditStatus(t.Context(), r.Client, web, func() { web.Status.Phase = corev1.PodFailed }))
	r.stays("u", "Running a=Draining,cordoned b=Staged", "pod mono-system/web has stopped, but the kubelet has not released")
	r.remove(web)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
	if r.evicted(back) == nil || r.evicted(ours) == nil {
		t.Error("a pod that came back, or one of ours, was evicted")
	}
}

func TestOneNodeIsNotDrained(t *testing.T) {
	r := newRollout(t, "master")
	bare := r.pod("bare", "master", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	r.serve()
	r.start("u", "")
	r.await("u", "Succeeded master=Succeeded")
	if r.evicted(bare) == nil {
		t.Error("the pod was evicted")
	}
}

func TestAPodThatADrainWouldDamageStaysAndTheRebootWaitsForItsBudget(t *testing.T) {
	r := newRollout(t, "a", "b")
	bare := r.pod("bare", "a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	cache := r.pod("cache", "a", func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{{Name: "tmp"}} })
	r.kubectl("create", "pdb", "strict", "--selector=app=cache", "--min-available=1").Want(0)
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a=Draining,cordoned b=Staged", "pod mono-system/cache stays on the node", "budget strict")
	r.kubectl("delete", "pdb", "strict").Want(0)
	r.await("u", "Running a=Verifying b=Staged")
	Contains(t, fmt.Sprint(r.progress("a").Status.Gate.Pods), "mono-system/bare", "mono-system/cache")
	if r.evicted(bare) == nil || r.evicted(cache) == nil {
		t.Error("a pod was evicted")
	}
}

func TestAPodThatADrainWouldDamageIsEvictedOnRequest(t *testing.T) {
	r := newRollout(t, "a", "b")
	bare := r.pod("bare", "a", func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	cache := r.pod("cache", "a", func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{{Name: "tmp"}} })
	r.serve()
	r.start("u", "drain: {force: true, deleteEmptyDirData: true}")
	Eventually(t, func() error { return errors.Join(r.evicted(bare), r.evicted(cache)) })
}

func TestADisruptionBudgetIsNamedAndHolds(t *testing.T) {
	r := newRollout(t, "a", "b")
	web := r.pod("web", "a", nil)
	r.kubectl("create", "pdb", "strict", "--selector=app=web", "--min-available=1").Want(0)
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged", "mono-system/web", "budget strict")
	r.editSpec(`"drain":{"timeout":"1s"}`)
	r.await("u", "Failed a=Failed b=Staged", "not drained within 1s", "budget strict")
	if r.evicted(web) == nil {
		t.Error("the pod was evicted")
	}
}

func TestADrainDoesNotWaitForTheFinalizerOfAPodThatHasStopped(t *testing.T) {
	r := newRollout(t, "a", "b")
	web := r.pod("web", "a", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/backup"} })
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged", "to stop; the pod has the finalizer example.com/backup")
	Check(t, EditStatus(t.Context(), r.Client, web, func() { web.Status.Phase = corev1.PodSucceeded }))
	// Delete the pod with no grace period, as the kubelet does once it has released the volumes. The finalizer keeps the Pod object.
	r.remove(web)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
}

// attach creates a volume that is bound to claim and attached to node. It returns a function that adds the claim to a pod's volumes.
func (c *cluster) attach(claim, node string) func(*corev1.Pod) {
	c.t.Helper()
	ctx, meta := c.t.Context(), metav1.ObjectMeta{Name: "pv-" + claim}
	Must(c.Typed.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Capacity: corev1.ResourceList{"storage": resource.MustParse("1Gi")},
		ClaimRef:               &corev1.ObjectReference{Namespace: namespace, Name: claim},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "csi.example", VolumeHandle: claim}},
	}}, metav1.CreateOptions{}))(c.t)
	attachments := c.Typed.StorageV1().VolumeAttachments()
	attachment := Must(attachments.Create(ctx, &storagev1.VolumeAttachment{ObjectMeta: meta, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "csi.example", NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &meta.Name},
	}}, metav1.CreateOptions{}))(c.t)
	attachment.Status.Attached = true
	Must(attachments.UpdateStatus(ctx, attachment, metav1.UpdateOptions{}))(c.t)
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	}
}

func TestADrainWaitsForTheVolumesOfThePodsThatLeft(t *testing.T) {
	r := newRollout(t, "a", "b")
	db, useLogs := r.pod("db", "a", r.attach("db", "a")), r.attach("logs", "a")
	r.pod("stays", "a", func(pod *corev1.Pod) { useLogs(pod); pod.Labels = component.Labels(component.Shell) })
	r.serve()
	r.start("u", "")
	Eventually(t, func() error { return r.evicted(db) })
	r.remove(db)
	r.stays("u", "Running a=Draining,cordoned b=Staged", "volume pv-db (claim mono-system/db) to be detached", "!logs")
	r.editSpec(`"drain":{"timeout":"1s"}`)
	r.await("u", "Failed a=Failed b=Staged", "not drained within 1s", "pv-db")

	r.kubectl("delete", "volumeattachment", "pv-db").Want(0)
	r.run("upgrade", "retry").Want(0)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
}

func TestTheOnlyControllerMovesBeforeItsNodeReboots(t *testing.T) {
	r := newRollout(t, "a", "b")
	controller := func(pod *corev1.Pod) { pod.Labels = component.Labels(component.Controller) }
	old := r.pod("old", "a", controller)
	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.serve()
	r.start("u", "")
	r.stays("u", "Running a=Draining,cordoned b=Staged", "waiting for the controller to move")
	r.kubectl("get", deployment, "-o", "jsonpath={..nodeAffinity}").Want(0, `"operator":"NotIn","values":["a"]`)
	// The diff command exits with 1 only because the plugin's version differs from the installed one. The node affinity that the controller
	// added to move its own pod must not show as drift.
	r.run("diff", "--allow-downgrade").Want(1, "!nodeAffinity", "!moved-for")
	r.pod("new", "b", controller)
	r.await("u", "Running a=Rebooting,cordoned b=Staged")
	if r.evicted(old) == nil {
		t.Error("the controller was evicted, though its successor might never have started")
	}
}

func TestAControllerThatCannotMoveHoldsNoRolloutUp(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.pod("only", "a", func(pod *corev1.Pod) { pod.Labels = component.Labels(component.Controller) })
	r.serve()
	r.start("u", "drain: {skip: true}")
	r.await("u", "Running a=Draining,cordoned b=Staged", "waiting for the controller to move")
	r.editSpec(`"drain":{"timeout":"2s"}`)
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
	r.kubectl("get", deployment, "-o", "yaml").Want(0, "!nodeAffinity", "!moved-for")
}

func TestAnAbortTakesTheControllersMoveBack(t *testing.T) {
	r := newRollout(t, "a", "b")
	r.pod("only", "a", func(pod *corev1.Pod) { pod.Labels = component.Labels(component.Controller) })
	r.serve()
	r.start("u", "")
	r.await("u", "Running a=Draining,cordoned b=Staged", "waiting for the controller to move")
	r.run("upgrade", "abort").Want(0)
	r.await("u", "Aborted a=Skipped b=Skipped")
	r.kubectl("get", deployment, "-o", "yaml").Want(0, "!nodeAffinity", "!moved-for")
}
