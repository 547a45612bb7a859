image: nginx:1.29
replicas: 2
