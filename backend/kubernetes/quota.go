package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A spare's Pod has spareLabel until it is first written to. Any glovebox in the namespace may delete such a Pod to
// make room for a call. The API server orders the deletion and the label's removal, so only one of them succeeds.
const spareLabel = "glovebox.sh/spare"

const (
	// roomTimeout bounds a call's wait for room in the quota.
	roomTimeout  = 30 * time.Second
	roomInterval = 300 * time.Millisecond
	// quotaLag is how long a quota may go on counting a Pod that is gone.
	quotaLag = 2 * time.Second
	// deletionTime is how long a Pod may be on its way out before it is taken to be stuck.
	deletionTime = 10 * time.Second
)

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// launchSpare launches a Pod that gives way to calls.
func (c *cluster) launchSpare(ctx context.Context, api *client, pod *corev1.Pod) (*corev1.Pod, error) {
	if c.waitingForRoom.Load() > 0 {
		return nil, errors.New("the quota has no room for a spare")
	}
	pod.Labels[spareLabel] = "true"
	return api.launch(ctx, pod)
}

// launchForCall launches a Pod, and deletes spares for as long as the quota refuses it.
func (c *cluster) launchForCall(ctx context.Context, api *client, pod *corev1.Pod) (*corev1.Pod, error) {
	launched, err := api.launch(ctx, pod)
	if !overQuota(err) {
		return launched, err
	}
	c.waitingForRoom.Add(1)
	defer c.waitingForRoom.Add(-1)
	began, lastProgress := time.Now(), time.Now()
	for overQuota(err) && time.Since(began) < roomTimeout && time.Since(lastProgress) < quotaLag {
		if api.makeRoom(ctx, int(c.waitingForRoom.Load())) {
			lastProgress = time.Now()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(roomInterval):
		}
		launched, err = api.launch(ctx, pod)
	}
	return launched, err
}

// makeRoom deletes the oldest spare, unless enough Pods are on their way out. It reports whether any is.
func (c *client) makeRoom(ctx context.Context, wanted int) bool {
	pods := c.sandboxes(ctx)
	leaving := 0
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) < deletionTime {
			leaving++
		}
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	oldest := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return pod.Labels[spareLabel] != "" && pod.DeletionTimestamp == nil
	})
	if oldest >= 0 && leaving < wanted {
		// This fails if the Pod has changed since it was listed, and the next round looks again.
		unchanged := fmt.Appendf(nil, `{"preconditions":{"resourceVersion":%q}}`, pods[oldest].ResourceVersion)
		request := c.pods("DELETE").Name(pods[oldest].Name).SetHeader("Content-Type", "application/json")
		_ = do(ctx, request.Body(unchanged), nil)
	}
	return oldest >= 0 || leaving > 0
}

// keepSpare takes a Pod out of makeRoom's reach.
func (c *client) keepSpare(name string) error {
	var pod metav1.PartialObjectMetadata
	err := c.setLabel(context.Background(), name, spareLabel, "null", &pod)
	if err == nil && pod.DeletionTimestamp != nil {
		return errors.New("the spare has made room for a call")
	}
	return err
}
