package check

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
	"nswatcher/provisioner/contract"
)

// rbacObject is a role or a binding of either kind.
type rbacObject struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta   `json:"metadata"`
	Rules           []rbacv1.PolicyRule `json:"rules,omitempty"`
	RoleRef         rbacv1.RoleRef      `json:"roleRef,omitzero"`
	Subjects        []rbacv1.Subject    `json:"subjects,omitempty"`
}

func roleRef(component fission.Component, scope contract.Scope) rbacv1.RoleRef {
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: contract.RoleName(component)}
	if scope == contract.FissionNamespace {
		ref.Kind = "Role"
	}
	if scope == contract.Tenant {
		ref.Name = contract.TenantRoleName(component)
	}
	return ref
}

// rbacObjects returns the role and its binding exactly as the chart renders them, so that a later Helm upgrade has no field conflicts.
func (a audit) rbacObjects(scope contract.Scope) []rbacObject {
	ref := roleRef(a.component, scope)
	role := rbacObject{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: ref.Kind},
		Metadata: metav1.ObjectMeta{Name: ref.Name},
		Rules:    contract.Of(a.component).In(scope).PolicyRules(),
	}
	if scope == contract.Tenant {
		return []rbacObject{role}
	}
	if scope == contract.FissionNamespace {
		role.Metadata.Namespace = a.account.Namespace
	}
	binding := rbacObject{TypeMeta: role.TypeMeta, Metadata: role.Metadata, RoleRef: ref, Subjects: []rbacv1.Subject{a.account.Subject()}}
	binding.Kind += "Binding"
	return []rbacObject{role, binding}
}

func (a audit) manifest() ([]byte, error) {
	var manifest bytes.Buffer
	for _, scope := range contract.Scopes {
		missing := slices.DeleteFunc(slices.Clone(a.missing), func(m contract.Missing) bool { return m.Scope != scope })
		if len(missing) == 0 {
			continue
		}
		for i, object := range a.rbacObjects(scope) {
			document, err := yaml.Marshal(object)
			if err != nil {
				return nil, err
			}
			manifest.WriteString("---\n")
			if i == 0 {
				for _, m := range missing {
					fmt.Fprintf(&manifest, "# Lets %s %s %s.\n", m.Account, m.Action(), scope.Where())
				}
			}
			manifest.Write(document)
		}
	}
	return manifest.Bytes(), nil
}

// printFix writes the manifest to out. It writes the failures that the manifest does not fix to notes.
func (c *cluster) printFix(r report, out, notes io.Writer) error {
	if c.installErr != nil {
		return fmt.Errorf("cannot tell which permissions are missing: %w", c.installErr)
	}
	var manifest []byte
	for _, a := range c.audits() {
		if a.err != nil {
			return fmt.Errorf("cannot tell which permissions %s is missing: %w", a.account, a.err)
		}
		part, err := a.manifest()
		if err != nil {
			return err
		}
		manifest = append(manifest, part...)
	}

	var note string
	for _, f := range r.findings() {
		if f.Status == failed && f.Check != string(permissionsCheck) && f.Check != string(delegationCheck) {
			note += f.text(wantsColour(notes))
		}
	}
	if note != "" {
		note = "These checks also fail. The manifest fixes them only if a missing permission is the cause:\n" + note
	}
	if len(manifest) == 0 {
		note = "No permission is missing from the components' roles, so there is nothing to apply.\n" + note
	}
	_, outErr := out.Write(manifest)
	_, notesErr := io.WriteString(notes, note)
	return errors.Join(outErr, notesErr)
}
