blueprint_name: custom
vars:
  a4h_cluster_size: 1
  team: {name: vision}
  labels: {team: $(vars.team.name)}
deployment_groups:
- group: image
  modules:
  - id: build
    source: modules/scripts/startup-script
    settings:
      runners:
      - {type: shell, destination: install_slurm.sh, content: "exit 1"}
      - {type: shell, destination: tools.sh, content: "apt-get install -y htop"}
  - {id: packer, source: modules/packer/custom-image, use: [build]}
- group: cluster
  modules:
  - id: network
    source: modules/network/pre-existing-vpc
    settings: {network_name: shared, subnetwork_name: gpus, project_id: acme-host}
  - id: homefs
    source: modules/file-system/filestore
    settings: {local_mount: /home, filestore_tier: ZONAL, size_gb: "10240"}
  - id: archive
    source: modules/file-system/pre-existing-network-storage
    settings: {server_ip: 10.9.0.2, remote_mount: archive, local_mount: /mnt/archive, mount_options: "ro,hard"}
  - id: corpus
    source: modules/file-system/pre-existing-network-storage
    settings: {fs_type: gcsfuse, remote_mount: acme-corpus, local_mount: /corpus}
  - id: dashboard
    source: modules/monitoring/dashboard
  - id: boot
    source: github.com/acme/toolkit//modules/scripts/startup-script?ref=v1
    settings:
      local_ssd_filesystem: {mountpoint: /scratch}
      runners:
      - type: data
        destination: it's a file
        content: |
          """ \(team) $(vars.team.name) \$(not run) $HOME
          END
      - type: shell
        destination: first.sh
        args: one 'two words'
        content: |
          #!/bin/sh
          cat "it's a file"
          echo "$2"
          exit 0
      - {type: shell, destination: second.sh, content: echo second}
      - {type: shell, destination: by-variable.sh, content: "hf login $(vars.hf_token)"}
      - {type: shell, destination: outright.sh, content: "export WANDB_API_KEY=hunter22"}
      - {type: shell, destination: terraform.sh, content: "echo $(homefs.server_ip)"}
      - {type: shell, destination: elsewhere.sh, source: scripts/elsewhere.sh}
      - {type: ansible-local, destination: playbook.yml, content: "- hosts: all"}
  - id: train_nodeset
    source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset
    use: [network, boot]
    settings:
      machine_type: a4-highgpu-8g
      node_count_static: $(vars.a4h_cluster_size)
      node_count_dynamic_max: 2
      reservation_name: projects/acme-gpus/reservations/$(vars.a4h_reservation_name)
      service_account_email: nodes@acme-ml.iam.gserviceaccount.com
      enable_shielded_vm: true
  - id: burst_nodeset
    source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset
    settings:
      machine_type: g2-standard-4
      dws_flex: {enabled: true, max_run_duration: 7200}
  - id: main
    source: community/modules/compute/schedmd-slurm-gcp-v6-partition
    use: [train_nodeset, burst_nodeset]
    settings:
      partition_name: all_gpus
      partition_conf: {MaxTime: 1-12:00:00, PriorityTier: 5, AllowGroups: ml}
  - id: controller
    source: community/modules/scheduler/schedmd-slurm-gcp-v6-controller
    use: [network, main, homefs]
    settings:
      machine_type: n2-standard-16
      login_startup_script: echo login
      epilog_scripts:
      - {filename: clean.sh, content: "rm -rf /scratch/job"}
