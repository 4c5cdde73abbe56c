apiVersion: v1
kind: ServiceAccount
metadata:
  name: glovebox
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: glovebox
rules:
  # patch labels a Pod as attached, or as in use; list finds spares, and Pods that a dead server left.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [create]
  # These two tell why a Pod did not start.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: glovebox
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: glovebox}
subjects:
  - {kind: ServiceAccount, name: glovebox}
