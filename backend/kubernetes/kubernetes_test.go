package kubernetes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestBadOptions(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	dir := t.TempDir()
	file := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for want, opts := range map[string]Options{
		"set claim to its name":       {Kubeconfig: file("empty", "")},
		"correct mount under":         {Kubeconfig: file("empty", ""), Claim: "c", Mount: filepath.Join(dir, "absent")},
		"found no Kubernetes cluster": {Kubeconfig: file("empty", ""), Claim: "c", Mount: dir},
		"cannot use the kubeconfig":   {Kubeconfig: file("broken", "{"), Claim: "c", Mount: dir},
	} {
		_, err := New(opts).Check(t.Context(), "")
		wantError(t, err, want)
	}
}

func terminated(end corev1.ContainerStateTerminated) corev1.PodStatus {
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{Name: containerName, State: corev1.ContainerState{Terminated: &end}},
	}}
}

func TestMemoryKillOfAChildIsNotTheCause(t *testing.T) {
	for code, want := range map[int32]bool{137: true, 1: false} {
		pod := &corev1.Pod{Status: terminated(corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: code})}
		if got := ending(pod); got.MemoryKill != want {
			t.Errorf("exit status %d: %+v", code, got)
		}
	}
}

func TestAbandoned(t *testing.T) {
	now := time.Now()
	ago := func(minutes time.Duration) metav1.Time { return metav1.NewTime(now.Add(-minutes * time.Minute)) }
	finished := func(minutes time.Duration) corev1.PodStatus {
		return terminated(corev1.ContainerStateTerminated{FinishedAt: ago(minutes)})
	}
	failed := corev1.PodStatus{Phase: corev1.PodFailed}
	live := ownedname.New()
	parts := strings.Split(live, "-")
	parts[2] = "2147483644" // above any real process id
	dead := strings.Join(parts, "-")
	for _, c := range []struct {
		what, name, boot, attached string
		age                        time.Duration
		status                     corev1.PodStatus
		want                       bool
	}{
		{what: "a long job", name: live, attached: "true", age: 9999},
		{what: "a slow pull", name: live, age: 10},
		{what: "never attached", name: live, age: 16, want: true},
		{what: "just finished", name: live, attached: "true", age: 9999, status: finished(1)},
		{what: "long finished", name: live, attached: "true", age: 7, status: finished(6), want: true},
		{what: "evicted", name: live, attached: "true", age: 16, status: failed, want: true},
		{what: "a live owner here", name: live, boot: "ours", attached: "true"},
		{what: "a dead owner here", name: dead, boot: "ours", attached: "true", want: true},
		{what: "a machine of the same name", name: dead, boot: "theirs", attached: "true"},
	} {
		pod := &corev1.Pod{Status: c.status, ObjectMeta: metav1.ObjectMeta{
			Name:              c.name,
			CreationTimestamp: ago(c.age),
			Labels:            map[string]string{attachedLabel: c.attached},
			Annotations:       map[string]string{bootAnnotation: c.boot},
		}}
		if got := abandoned(pod, "ours", now); got != c.want {
			t.Errorf("%s: abandoned is %v", c.what, got)
		}
	}
}

func TestOwnerMustShareTheNamespace(t *testing.T) {
	for value, want := range map[string]int{"ns/pod/uid": 1, "other/pod/uid": 0, "": 0} {
		if got := owners(value, "ns"); len(got) != want {
			t.Errorf("%q gives %v", value, got)
		}
	}
}
