package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/kube/translate"
)

func TestAWaitingPodIsAdmittedOnceToEachMachine(t *testing.T) {
	s := newAPIServer(t)
	s.put("pods", testPod("web", ""))
	c := s.cluster()
	for _, instance := range []string{"i-1", "i-1", "i-2"} {
		expect.Must(t, c.Admit(t.Context(), webPod(), instance))
	}
	var earmarks []string
	for _, toleration := range stored[corev1.Pod](s, "pods/default/web").Spec.Tolerations {
		earmarks = append(earmarks, toleration.Value)
	}
	expect.Equal(t, "earmarks", earmarks, []string{translate.Earmark("i-1"), translate.Earmark("i-2")})
	expect.Equal(t, "writes", len(s.writes), 2)
}

func TestAPodThatIsBoundMeanwhileIsNotAdmitted(t *testing.T) {
	s := newAPIServer(t)
	s.put("pods", testPod("web", ""))
	s.before["PATCH pods/default/web"] = func() { s.put("pods", testPod("web", "a")) }
	expect.Must(t, s.cluster().Admit(t.Context(), webPod(), "i-1"))
	expect.Equal(t, "writes", len(s.writes), 0)
}
