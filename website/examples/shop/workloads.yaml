# Spread evenly over the zones.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: shop
spec:
  replicas: 12
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: storefront}
      containers:
        - name: storefront
          image: example.com/shop/storefront:1.0
          resources:
            requests: {cpu: 500m, memory: 768Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
spec:
  replicas: 6
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: checkout}
      containers:
        - name: checkout
          image: example.com/shop/checkout:1.0
          resources:
            requests: {cpu: 1, memory: 1536Mi}
---
# Never two on one node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sessions
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: sessions}
  template:
    metadata:
      labels: {app: sessions}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: sessions}
      containers:
        - name: sessions
          image: example.com/shop/sessions:1.0
          resources:
            requests: {cpu: 250m, memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: search}
      containers:
        - name: search
          image: example.com/shop/search:1.0
          resources:
            requests: {cpu: 1500m, memory: 10Gi}
---
# These go wherever is cheapest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thumbnails
  namespace: shop
spec:
  replicas: 8
  selector:
    matchLabels: {app: thumbnails}
  template:
    metadata:
      labels: {app: thumbnails}
    spec:
      containers:
        - name: thumbnails
          image: example.com/shop/thumbnails:1.0
          resources:
            requests: {cpu: 900m, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: mailer}
  template:
    metadata:
      labels: {app: mailer}
    spec:
      containers:
        - name: mailer
          image: example.com/shop/mailer:1.0
          resources:
            requests: {cpu: 100m, memory: 256Mi}
