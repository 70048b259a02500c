"""Attempts as Slurm jobs. They report through the shared folder, and Slurm is asked only which jobs still exist.

Where the controller runs, which is the login node or a job of its own:
    backend                     the entry: plans, checks, and opens an executor
    options, requests, gpus     from [slurm] and [resources] to what a job asks for
    job_names, code_copy        the jobs' names, and the code that they import
    executor                    which job runs which attempt
    submitter, sbatch           arrays and pools, and their scripts
    refusals                    what an error of sbatch means
    queue_watcher, status       reading the queue, for a run and for `besom status`
    controller_job              submitting a detached controller, and that job from inside

On compute nodes, in each trial's job, where imports must stay light:
    agent                       the entry: runs the job's attempts
    checkpoint_cleaner          deletes a running trial's old checkpoints
    last_job                    stands in for a missing controller at the job's end

On both:
    job_files                   the files that tell jobs what to do
    requeue                     how an attempt ended, and which comes next
    own_job                     what a job asks of Slurm about itself
    waiting                     what a job's reason for waiting calls for
    commands, backoff           calling Slurm, and trying again
"""
