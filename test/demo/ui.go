package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/graft/graft/test/controlplane"
)

// appManifests are filled in by the shell function ship.
const appManifests = `apiVersion: v1
kind: ConfigMap
metadata: {name: NAME-vVERSION}
data: {cluster: "${graft.target}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: 2
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      containers:
      - name: main
        image: registry.example/NAME:VERSION
        envFrom: [{configMapRef: {name: NAME-vVERSION}}]
`

// ship applies one version of an app to the fleet: ship NAME VERSION FLAGS...
const ship = `#!/bin/sh
name=$1 version=$2
shift 2
sed "s/NAME/$name/g; s/VERSION/$version/g" "$(dirname "$0")/app.yaml" |
	graft apply "$name" -n fleet -f - --default-namespace default --author dana --annotation "kubernetes.io/change-cause=$name $version" "$@"
`

const canaryFirst = ` --selector 'env in (canary,prod)' --stage 'env=canary;name=canary' --stage 'env=prod;name=prod`

func awaitReason(kind, name, reason string) string {
	return fmt.Sprintf(`kubectl -n fleet wait %s/%s --for='jsonpath={.status.conditions[0].reason}=%s' --timeout=3m`, kind, name, reason)
}

var fillFleet = []step{
	{
		heading: "Add three clusters.",
		commands: []string{
			`kubectl create namespace fleet`,
			`graft target add eu-1 -n fleet --target-context eu-1 --label env=canary --label region=eu --token-ttl 24h`,
			`graft target add us-1 -n fleet --target-context us-1 --label env=prod --label region=us --token-ttl 24h`,
			`graft target add edge-1 -n fleet --target-context edge-1 --label env=edge --label region=eu`,
		},
	},
	{
		heading: "Roll four apps out. 'ship' pipes a Deployment and a ConfigMap into 'graft apply'.",
		commands: []string{
			`ship ingress 1.11` + canaryFirst + `'`,
			`ship shop 2.3` + canaryFirst + `;approval'`,
			`ship checkout 5.0` + canaryFirst + `' --progress-deadline 20s`,
			`ship agent 0.9 --selector region=eu`,
		},
		wait: awaitReason("mrs", "shop", "AwaitingApproval") + ` && graft rollout approve shop -n fleet &&
			for set in ingress shop checkout agent; do ` + awaitReason("mrs", "$set", "RolledOut") + ` || exit; done`,
	},
	{
		heading:  "Upgrade them: one finishes, one waits for its approval, and one fails on the canary.",
		commands: []string{`ship checkout 5.1-` + brokenImage, `ship shop 2.4`, `ship ingress 1.12`},
		wait:     `graft rollout status ingress -n fleet --timeout 3m 2>&1 && ` + awaitReason("mrs", "shop", "AwaitingApproval"),
	},
}

// showUI keeps the page running until it is interrupted.
func showUI(ctx context.Context, s *stage) (err error) {
	if s.doomed, err = controlplane.Start(controlplane.Options{Controllers: controllers}); err != nil {
		return err
	}
	if err := s.startFleet(ctx); err != nil {
		return err
	}
	for name, text := range map[string]string{"app.yaml": appManifests, "ship": ship} {
		if err := os.WriteFile(filepath.Join(s.path(binDir), name), []byte(text), 0o700); err != nil {
			return err
		}
	}
	if err := s.play(ctx, fillFleet); err != nil {
		return err
	}
	s.doomed.StopAPIServer()
	if err := s.play(ctx, []step{{heading: "The cluster edge-1 has died. Waiting until graft has noticed, and has halted checkout.",
		wait: awaitReason("target", "edge-1", "Unreachable") + " && " + awaitReason("mrs", "checkout", "Halted")}}); err != nil {
		return err
	}
	ui, err := controlplane.StartUI(filepath.Join(s.path(binDir), "graft"), s.path(sourceKubeconfig), "--target-kubeconfig="+s.path(targetKubeconfig), "--author=you")
	if err != nil {
		return err
	}
	defer ui.Kill()
	fmt.Printf("\n$ graft ui\n%s\n", ui.URL)
	return s.keepRunning(ctx)
}
