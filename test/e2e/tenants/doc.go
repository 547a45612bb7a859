// Package tenants tries what a careless or curious tenant would, against the real RBAC authorizer.
package tenants
