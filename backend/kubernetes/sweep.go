package kubernetes

import (
	"context"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

const (
	ownerEnv = "GLOVEBOX_OWNER_POD"

	sweepInterval = time.Minute
	// sweepMargin is far more than an owner needs to read an exit, or than two clocks differ.
	sweepMargin = 5 * time.Minute
)

// owners parses ownerEnv. An owner in another namespace is left out: the
// cluster would take it for dead and delete each sandbox at once.
func owners(pod, namespace string) []metav1.OwnerReference {
	parts := strings.Split(pod, "/")
	if len(parts) != 3 || parts[0] != namespace {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: parts[1], UID: types.UID(parts[2])}}
}

// bootID tells apart machines that share a cluster and a host name, which
// ownedname.Orphaned cannot. It is empty except on Linux.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// sweep deletes the sandboxes that pick chooses. A failure leaves them to the next sweep.
func (c *client) sweep(ctx context.Context, pick func(*corev1.Pod) bool) {
	var finished corev1.PodList // whole, for the time at which each ended
	_ = do(ctx, c.pods("GET").Param("labelSelector", sandboxSelector).
		Param("fieldSelector", "status.phase!=Pending,status.phase!=Running"), &finished)
	for _, pod := range append(c.sandboxes(ctx), finished.Items...) {
		if pod.DeletionTimestamp == nil && pick(&pod) {
			_, _ = c.remove(ctx, pod.Name)
		}
	}
}

// abandoned reports whether no live glovebox can be using a sandbox.
func abandoned(pod *corev1.Pod, boot string, now time.Time) bool {
	age := now.Sub(pod.CreationTimestamp.Time)
	switch end := status(pod).State.Terminated; {
	case boot != "" && pod.Annotations[bootAnnotation] == boot && ownedname.Orphaned(pod.Name):
		return true
	case end != nil && !end.FinishedAt.IsZero():
		return now.Sub(end.FinishedAt.Time) > sweepMargin
	case pod.Labels[attachedLabel] == "" || pod.Status.Phase == corev1.PodFailed:
		// Any Start has given up by now, and no stdin will ever close.
		return age > startTimeout+sweepMargin
	}
	return false
}
