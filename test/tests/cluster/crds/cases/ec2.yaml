# Creations of an EC2NodeClass, in the form of creations.yaml.
- {of: [ec2], at: /spec, refuses: [{}, text]}
- {of: [ec2], at: /spec/unknown, accepts: [1]}

# Identity
- {of: [ec2], at: /spec/role, accepts: [path/to/role, "${NAME}"], refuses: [null, "", 7]}
- {of: [ec2], at: /spec/instanceProfile, accepts: [null], refuses: [both]}
- {of: [ec2], with: {/spec/role: null}, at: /spec/instanceProfile, accepts: [own], refuses: [""]}
- of: [ec2]
  at: /spec/tags
  accepts: [{}, {Name: a b, empty: ""}, {$map: 60}, {karpenter.sh/discovery: a, kubernetes.io/role: a}]
  refuses:
    - {"": a}
    - {a: 1}
    - {kubernetes.io/cluster/a: owned}
    - {kubernetes.io/clustered: a}
    - {"eks:eks-cluster-name": a}
    - {karpenter.sh/nodepool: a}
    - {karpenter.sh/nodeclaim: a}
    - {karpenter.k8s.aws/ec2nodeclass: a}

# Selectors
- of: [ec2]
  at: /spec/subnetSelectorTerms
  accepts:
    - [{tags: {a: "*"}}, {id: subnet-2}]
    - [{tags: {}}]
    - [{tags: {$map: 20}}]
    - [{id: subnet-1, tags: {a: b}}, {id: subnet-2}]
    - [{id: my subnet-1!}]
    - {$list: 30, $of: {id: subnet-1}}
  refuses:
    - null
    - []
    - [{}]
    - [{id: subnet-1}, {name: a}]
    - [{id: sg-1}]
    - [{id: subnet-1, tags: {a: b}}]
    - [{tags: {a: ""}}]
    - [{tags: {"": a}}]
    - [{tags: {$map: 21}}]
    - {$list: 31, $of: {id: subnet-1}}
- of: [ec2]
  at: /spec/securityGroupSelectorTerms
  accepts: [[{name: a*}, {tags: {a: b}}], [{name: ""}], [{id: sg-1, name: a}, {id: sg-2}], [{name: a, tags: {a: b}}, {name: b}]]
  refuses:
    - null
    - []
    - [{}]
    - [{id: sg-}]
    - [{id: sg-1, name: a}]
    - [{id: sg-1, tags: {a: b}}]
    - [{name: a, tags: {a: b}}]
    - [{id: sg-1, name: a}, {name: a, tags: {a: b}}]
    - [{tags: {a: ""}}]
    - {$list: 31, $of: {id: sg-1}}
- of: [ec2]
  at: /spec/amiSelectorTerms
  accepts:
    - [{name: a, owner: self, tags: {a: b}}, {id: ami-1}, {ssmParameter: /a}]
    - [{id: ami-1, ssmParameter: /a}]
    - [{alias: al2@latest, ssmParameter: /a}]
    - {$list: 30, $of: {id: ami-1}}
  refuses:
    - null
    - []
    - [{owner: self}]
    - [{id: image}]
    - [{id: ami-1, name: a}, {id: ami-2}]
    - [{id: ami-1, owner: self}]
    - [{id: ami-1, tags: {a: b}}]
    - [{alias: al2@latest, id: ami-1}]
    - [{alias: al2@latest, name: a}]
    - [{alias: al2@latest, owner: self}]
    - [{alias: al2@latest, tags: {a: b}}]
    - [{alias: al2@latest}, {id: ami-1}]
    - [{tags: {a: ""}}]
    - {$list: 31, $of: {id: ami-1}}
- of: [ec2]
  with: {/spec/amiSelectorTerms: [{}], /spec/amiFamily: null}
  at: /spec/amiSelectorTerms/0/alias
  accepts: [al2@v20240807, al2023@latest, bottlerocket@v1.40.0, bottlerocket@a@b, windows2019@latest, windows2022@latest@a,
    windows2025@latest, al2023@12345678901234567890123]
  refuses: [al2023, al2023@, "@latest", AL2023@latest, ubuntu@latest, windows2016@latest, windows2022@v1, windows2022@latest1,
    "al2@a\nb", al2023@123456789012345678901234]
- of: [ec2]
  at: /spec/amiFamily
  accepts: [AL2, AL2023, Bottlerocket, Windows2019, Windows2022, Windows2025]
  refuses: [null, Ubuntu, al2023]
- of: [ec2]
  with: {/spec/amiSelectorTerms: [{alias: al2@latest}]}
  at: /spec/amiFamily
  accepts: [null, AL2, Custom]
  refuses: [AL2023, Bottlerocket]
- {of: [ec2], with: {/spec/amiSelectorTerms: [{alias: al2023@latest}]}, at: /spec/amiFamily, accepts: [AL2023], refuses: [AL2]}
- of: [ec2]
  with: {/spec/amiSelectorTerms: [{alias: windows2022@latest}]}
  at: /spec/amiFamily
  accepts: [Windows2022]
  refuses: [Windows2019, Windows2025]
- of: [ec2]
  at: /spec/capacityReservationSelectorTerms
  accepts:
    - null
    - [{id: cr-1}, {tags: {a: b}, ownerID: "012345678901"}, {instanceMatchCriteria: open}]
    - [{id: cr-1, tags: {a: b}}, {id: cr-2}]
  refuses:
    - []
    - [{ownerID: "012345678901"}]
    - [{id: my cr-1}]
    - [{id: cr-1, ownerID: "012345678901"}]
    - [{id: cr-1, instanceMatchCriteria: targeted}]
    - [{id: cr-1, tags: {a: b}}]
    - [{tags: {a: b}, ownerID: "1"}]
    - [{tags: {a: ""}}]
    - [{instanceMatchCriteria: any}]
    - {$list: 31, $of: {id: cr-1}}
- of: [ec2]
  at: /spec/placementGroupSelector
  accepts: [{name: a}, {id: pg-1}]
  refuses: [{}, {name: ""}, {id: a}, {name: a, id: pg-1}]

# Disks
- of: [ec2]
  at: /spec/blockDeviceMappings
  accepts: [[], [{}], [{rootVolume: true}, {rootVolume: false}], {$list: 50, $of: {}}]
  refuses: [[{rootVolume: true}, {rootVolume: true}], [{rootVolume: "true"}], {$list: 51, $of: {}}]
- of: [ec2]
  with: {/spec/blockDeviceMappings: [{}]}
  at: /spec/blockDeviceMappings/0/ebs
  accepts:
    - {volumeSize: 20Gi, volumeType: io2, iops: 3000, throughput: 125, encrypted: false, kmsKeyID: a, deleteOnTermination: true}
    - {snapshotID: snap-1, volumeInitializationRate: 300}
    - {snapshotID: ""}
  refuses:
    - {}
    - {volumeSize: 20Gi, volumeType: gp4}
    - {volumeSize: 20Gi, volumeInitializationRate: 100}
    - {snapshotID: "", volumeInitializationRate: 100}
    - {snapshotID: snap-1, volumeInitializationRate: 99}
- of: [ec2]
  with: {/spec/blockDeviceMappings: [{}]}
  at: /spec/blockDeviceMappings/0/ebs/volumeSize
  accepts: [1G, 59000Gi, 64000G, 58Ti, 64T, Ti]
  refuses: [20, "20", 0Gi, 1.5Gi, 500Mi, 20GB, 59001Gi, 18Ti, 65T]
- {of: [ec2], at: /spec/instanceStorePolicy, accepts: [RAID0], refuses: [RAID1, ""]}

# Network
- of: [ec2]
  at: /spec/metadataOptions
  accepts: [null, {}, {httpTokens: optional}, {httpEndpoint: disabled, httpProtocolIPv6: enabled, httpPutResponseHopLimit: 64}]
  refuses: [{httpTokens: enabled}, {httpEndpoint: true}, {httpPutResponseHopLimit: 0}, {httpPutResponseHopLimit: 65}]
- of: [ec2]
  at: /spec/networkInterfaces
  accepts:
    - []
    - - &primary {networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}
      - &efa {networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}
      - {networkCardIndex: 1, deviceIndex: 0, interfaceType: efa-only}
  refuses:
    - [*efa]
    - [{<<: *primary, interfaceType: efa-only}]
    - [*primary, *primary]
    - [*primary, *efa, {<<: *efa, deviceIndex: 2}]
    - [*primary, {<<: *efa, interfaceType: efa}]
    - [*primary, {<<: *efa, deviceIndex: -1}]
    - [*primary, {networkCardIndex: 1, deviceIndex: 0}]
- of: [ec2]
  at: /spec/connectionTracking
  accepts: [{tcpEstablishedTimeout: 432000}, {udpStreamTimeout: 60}, {udpTimeout: 30}]
  refuses: [{}, {tcpEstablishedTimeout: 59}, {udpStreamTimeout: 181}, {udpTimeout: 61}]
- {of: [ec2], at: /spec/ipPrefixCount, accepts: [0, 4], refuses: [-1, "1"]}
- {of: [ec2], at: /spec/associatePublicIPAddress, accepts: [true, false], refuses: ["false", 0]}

# The rest
- {of: [ec2], at: /spec/detailedMonitoring, accepts: [false], refuses: [enabled]}
- {of: [ec2], at: /spec/cpuOptions, accepts: [{}, {nestedVirtualization: disabled}], refuses: [{nestedVirtualization: true}]}
- {of: [ec2], at: /spec/userData, accepts: ["", {$text: 20000}], refuses: [{a: b}]}
- of: [ec2]
  at: /spec/kubelet
  accepts: [{}, {maxPods: null}, {maxPods: many}, {registryPullQPS: 10, featureGates: {A: true, B: null}, clusterDNS: [a]}]
  refuses: [text, []]
