package slots

import (
	"cmp"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// lineage is a session and its forks. A fork has the session's common data as
// of one version, so it can run on any of their instances that is at that version.
type lineage struct {
	key       lineageKey
	tenants   []*tenant
	instances []*instance
}

type lineageKey struct{ origin, service string }

func (p *Pool) join(t *tenant, m *messages.Attach) {
	key := lineageKey{cmp.Or(m.Policy.GetOrigin(), m.Session), m.Service}
	if p.lineages[key] == nil {
		p.lineages[key] = &lineage{key: key}
	}
	t.lineage = p.lineages[key]
	t.lineage.tenants = append(t.lineage.tenants, t)
}

// leave passes a tenant's instances on to kin that can use them, and discards the rest.
func (p *Pool) leave(t *tenant) {
	l := t.lineage
	l.tenants = without(l.tenants, t)
	if len(l.tenants) == 0 {
		delete(p.lineages, l.key)
	}
	for _, i := range slices.Clone(t.instances) {
		heir := slices.IndexFunc(l.tenants, func(fork *tenant) bool { return fork.isFork() && fork.attach.Version == i.heading() })
		if heir < 0 && t.perSlot { // or each fork would enter instances of its own
			heir = slices.IndexFunc(l.tenants, func(origin *tenant) bool { return origin.attached() && origin.history.Version() == i.heading() })
		}
		if heir < 0 {
			p.discard(i)
			continue
		}
		i.tenant = l.tenants[heir]
		i.tenant.instances = append(i.tenant.instances, i)
		p.activate(i.tenant)
	}
}

func (t *tenant) isFork() bool { return t.attach.GetPolicy().GetOrigin() != "" }

// heading is the version that the instance has, or will have next.
func (i *instance) heading() uint64 {
	if i.preparing {
		return i.target
	}
	return i.version
}

// mayBorrow keeps forks from holding up an update, unless that waits for one of their parents anyway.
func (t *tenant) mayBorrow(i *instance) bool {
	if i.tenant == t || !i.available() || i.version != t.attach.Version {
		return false
	}
	return i.version >= i.tenant.history.Version() || slices.ContainsFunc(i.runs, func(r *run) bool { return r.lent && !r.stuck })
}

// borrow returns another tenant's instance on which a fork can run now, or nil.
func (t *tenant) borrow() *instance {
	if t.isFork() {
		if at := slices.IndexFunc(t.lineage.instances, t.mayBorrow); at >= 0 {
			return t.lineage.instances[at]
		}
	}
	return nil
}

// borrowable counts the instances that borrow could return.
func (t *tenant) borrowable() (count int) {
	if !t.isFork() {
		return 0
	}
	for _, i := range t.lineage.instances {
		if t.mayBorrow(i) {
			count++
		}
	}
	return count
}

// awaitsKin reports whether an instance that a fork could borrow is being entered, so that it need not enter its own.
func (t *tenant) awaitsKin() bool {
	return t.isFork() && !t.perSlot && slices.ContainsFunc(t.lineage.instances, func(i *instance) bool {
		return i.tenant != t && i.preparing && i.target == t.attach.Version
	})
}
