package router

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// trimCaller drops unused fields. It also drops the addresses of a hostNetwork pod, which shares them with its node.
func trimCaller(pod *corev1.Pod) {
	addresses := pod.Status.PodIPs
	if pod.Spec.HostNetwork {
		addresses = nil
	}
	pod.Labels, pod.Annotations, pod.OwnerReferences = nil, nil, nil
	pod.Spec, pod.Status = corev1.PodSpec{ServiceAccountName: pod.Spec.ServiceAccountName}, corev1.PodStatus{PodIPs: addresses}
}

// podsByAddress lists the pods that report each address, in the order in which they first did.
type podsByAddress struct {
	mu   sync.RWMutex
	pods map[string][]*corev1.Pod
}

func (p *podsByAddress) observe(before, after *corev1.Pod) {
	if before != nil && after != nil && before.UID == after.UID && slices.Equal(before.Status.PodIPs, after.Status.PodIPs) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if before != nil {
		for _, address := range before.Status.PodIPs {
			if p.pods[address.IP] = slices.DeleteFunc(p.pods[address.IP], func(pod *corev1.Pod) bool { return pod.UID == before.UID }); len(p.pods[address.IP]) == 0 {
				delete(p.pods, address.IP)
			}
		}
	}
	if after != nil {
		for _, address := range after.Status.PodIPs {
			p.pods[address.IP] = append(p.pods[address.IP], after)
		}
	}
}

// at picks the newest pod: one that is still terminating may report an address that has been given out again.
func (p *podsByAddress) at(address string) *corev1.Pod {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var newest *corev1.Pod
	for _, pod := range p.pods[address] {
		if newest == nil || !pod.CreationTimestamp.Before(&newest.CreationTimestamp) {
			newest = pod
		}
	}
	return newest
}
